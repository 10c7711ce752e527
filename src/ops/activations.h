// The two sides of a matrix product: weights in a back end's layout, and activations in the forms that they need.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/portable.h"
#include "formats/gguf/tensor_type.h"
#include "formats/quant/codebooks.h"

namespace tandem::ops {

// What a tensor is for, which decides its layout.
enum class Use { Product, Experts, Lookup };

// `count` matrices of `outputs` rows by `inputs` weights.
struct Matrix {
    const std::byte* data = nullptr;
    gguf::TensorType type = gguf::TensorType::F32;
    int inputs = 0;
    int outputs = 0;
    int count = 1;
    const char* role = "";  // for messages and timings; on the host
    // The address of each of the matrices, if they are not adjacent from `data`. The table is in the back end's memory.
    const std::byte* const* places = nullptr;
    // A mixed type has codebooks for each of the matrices. They are in the back end's memory.
    const quant::Codebooks* codebooks = nullptr;

    [[nodiscard]] const quant::Codebooks* codebooks_of(int index) const {
        return codebooks != nullptr ? codebooks + index : nullptr;
    }
    // This works only where the back end's memory is the host's.
    [[nodiscard]] const std::byte* place_of(int index) const {
        return places != nullptr ? places[index] : data + index * file_bytes();
    }
    [[nodiscard]] uint64_t file_bytes() const { return gguf::row_bytes(type, inputs) * outputs; }  // of one matrix
};

// The forms of activations, as bits of a set.
enum Form : unsigned { floats = 1, halves = 2, bfloats = 4, int8_by_32 = 8, int8_by_256 = 16 };

struct Int8Rows {
    int8_t* codes = nullptr;  // [rows][width]
    float* scales = nullptr;  // [rows][width / block]
    int16_t* sums = nullptr;  // [rows][width / 16], of the codes; only in blocks of 256
};

// Rows that products will read. The operation that makes them fills each form that is not null, so they are rounded
// once for all the matrices that share them.
struct Activations {
    int width = 0;  // a multiple of `segment_width`
    float* values = nullptr;
    uint16_t* half_values = nullptr;
    uint16_t* bfloat_values = nullptr;
    Int8Rows by_32, by_256;

    // Gives the same activations without their first rows.
    [[nodiscard]] Activations from_row(int row) const;

    // Every array of the first rows, in a fixed order. That of an absent form is empty.
    static constexpr int plane_count = 8;
    [[nodiscard]] std::array<std::span<std::byte>, plane_count> planes(int rows) const;
};

// Rows of floats that may be columns of something wider. The stride, in floats, is a multiple of 4.
struct FloatRows {
    float* data = nullptr;
    int stride = 0;

    TANDEM_PORTABLE float* row(int index) const { return data + size_t(index) * stride; }
    [[nodiscard]] FloatRows from_row(int index) const { return {row(index), stride}; }
};

}  // namespace tandem::ops

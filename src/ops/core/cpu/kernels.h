// The CPU kernels of the core operations, and the layouts that they read.
#pragma once

#include "formats/quant/types.h"
#include "ops/backends/cpu/kernels.h"
#include "ops/backends/cpu/read_pattern.h"
#include "ops/core/operations.h"

namespace tandem::ops::cpu {

constexpr int max_product_inputs = 65536;
constexpr int max_tile_rows = 264;
constexpr int max_tile_outputs = 512;

// One segment of 16 rows of Q8_0 weights, as dense products store it. A matrix is its strips of 16 rows in order,
// and a strip is its segments in order.
struct InterleavedSegment {
    uint16_t scales[8][lanes];
    int8_t codes[segment_width / 4][lanes][4];
};

// out[output_rows[r]][o] = weights[o] · input[input_rows[r]][first_column ...]. A null list of rows is 0, 1, 2...
struct ProductJob {
    const std::byte* weights = nullptr;
    gguf::TensorType type = gguf::TensorType::F32;
    const quant::Codebooks* codebooks = nullptr;
    bool interleaved = false;
    int inputs = 0, outputs = 0, rows = 0;
    Activations input;
    int first_column = 0;
    const int32_t* input_rows = nullptr;
    FloatRows out;
    const int32_t* output_rows = nullptr;
    uint64_t serial = 0;  // never 0 or repeated among the jobs that one workspace sees
    ReadPattern read_pattern = ReadPattern::SeveralStreams;

    [[nodiscard]] TANDEM_PORTABLE size_t input_offset(int row) const {
        return size_t(input_rows != nullptr ? input_rows[row] : row) * input.width + first_column;
    }
    [[nodiscard]] TANDEM_PORTABLE float* out_row(int row) const {
        return out.data + size_t(output_rows != nullptr ? output_rows[row] : row) * out.stride;
    }
    // How far ahead a GEMV prefetches the file's layout: whole strips, and more than one where one is too short to
    // cover the latency of memory.
    [[nodiscard]] TANDEM_PORTABLE size_t prefetch_distance(size_t strip_bytes) const {
        return read_pattern == ReadPattern::OneStream ? round_up(size_t{12} << 10, strip_bytes) : strip_bytes;
    }
};

// The IQ2_XXS grid and signs, as each of the two unpackers in kernels/ reads them.
struct alignas(64) Iq2ByteTables {
    uint8_t levels[2][256];  // the levels of an octet's first and last four weights
    uint8_t codes[4][64];    // of weights j and j + 4
};
struct alignas(64) Iq2NibbleTables {
    uint32_t octets[256];
    uint8_t codes[16];
};
constexpr int iq2_bias = 43;  // makes every code non-negative
const Iq2ByteTables& iq2_byte_tables();
const Iq2NibbleTables& iq2_nibble_tables();

// The other grids, as unpack_grid_bytes.h reads them.
template <int Size>
struct alignas(64) Iq3ByteGrid {
    uint8_t levels[2][Size];  // a nibble for each of two weights
    uint8_t codes[16];        // the negative ones from the ninth
};
struct alignas(64) ByteGrids {
    // Four levels of IQ1 are a byte: the first three as a ternary number in five bits, a spare bit, and the fourth. The
    // grid is sorted, so 16 entries in a row have at most two values of their last four levels. The spare bit of an
    // entry's first four says which.
    uint8_t iq1_first[2048], iq1_last[2 * 128];
    uint8_t iq1_codes[4][64];                // of each of the four, by its bits and the direction in bit 5
    uint8_t iq2_xs[2][512], iq2_s[2][1024];  // as Iq2ByteTables::levels
    Iq3ByteGrid<256> iq3_xxs;
    Iq3ByteGrid<512> iq3_s;
};
constexpr int iq1_bias = 9, iq3_bias = 62;
const ByteGrids& byte_grids();

// The grids that the staged kernels look up. Byte k of an entry has the level of weight k, and in its high nibble that
// of weight k + 4. Those of IQ2 are as Iq2NibbleTables::octets.
struct alignas(64) StagedGrids {
    uint32_t iq1[2048], iq2_xs[512], iq2_s[1024], iq3_xxs[256], iq3_s[512];
};
const StagedGrids& staged_grids();

// The grids as grid_segments.h reads them, with a byte for each weight: its magnitude, or in IQ1 0, 8 or 16.
struct alignas(64) ByteValueGrids {
    uint64_t iq1[2048], iq2_xxs[256], iq2_xs[512], iq2_s[1024];
    uint32_t iq3_xxs[256], iq3_s[512];
};
const ByteValueGrids& byte_value_grids();

// A GEMV keeps the sums of all its rows in registers.
constexpr int max_gemv_rows = 8;

struct Kernels {
    // Outputs begin at a multiple of 16. A GEMV, which has at most `max_gemv_rows`, gets all its rows in each task.
    // A task of a GEMM is at most `max_tile_rows` by `max_tile_outputs`.
    void (*multiply_quantised)(const ProductJob& job, Range rows, Range outputs, Workspace& workspace);
    void (*multiply_floats)(const ProductJob& job, Range rows, Range outputs);

    // Column ranges are whole segments.
    void (*quantise)(const Quantise& op, int row, Workspace& workspace);
    void (*add_norm)(const AddNorm& op, int row, Workspace& workspace);
    void (*activate)(const Activate& op, int row, Range columns);
    void (*route)(const Route& op, int row);

    // Reads every byte of a whole number of 4 KiB pages, as equal `streams` side by side, with or without prefetching.
    uint32_t (*checksum)(const std::byte* data, size_t bytes, int streams, bool prefetches);
};

TANDEM_KERNEL_TABLES

}  // namespace tandem::ops::cpu

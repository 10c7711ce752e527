// The memory that the GPU kernels of the core operations need: weights in tiles, and scratch.
#pragma once

#include "formats/gguf/tensor.h"
#include "ops/backends/gpu/target.h"
#include "ops/limits.h"
#include "ops/rows.h"

namespace tandem::ops::gpu {

// Matrices are stored in tiles of this many rows, the last one filled up, unless they keep the file's layout.
constexpr int tile_rows = 16;
constexpr int max_matrix_inputs = 16384;
constexpr int tile_bytes_of(gguf::TensorType type) { return tile_rows * int(gguf::row_bytes(type, segment_width)); }
bool is_tiled(gguf::TensorType type, Use use);
Form form_for(gguf::TensorType type, Use use);
// Whether run_approximately gives matrices of the type to the library, which reads the `halves` form.
bool expands(gguf::TensorType type);

size_t tiled_bytes(const gguf::Tensor& tensor, Use use);
unsigned approximate_forms(const Target& target, gguf::TensorType type);
inline bool needs_library(const Target& target, const Limits& limits) {
    return limits.approximate_weights > 0 && target.library_pays;
}
// Refuses experts that are not whole tiles, since their size would differ from the file's.
void check_movable(const Matrix& experts);

// Rows that go through the same weights: consecutive rows of the step, or routes to one expert.
struct alignas(16) Batch {
    int expert, begin, count;
};

constexpr int gemv_batch = 8;
inline int most_batches(int routes, int experts, int batch_size) {
    return std::min(routes, experts + routes / batch_size);
}

struct ExpertBuffers {
    int32_t* routes;
    Batch* batches;
    FloatRows gate, up;
    Activations hidden;

    ExpertBuffers(Arena& arena, int route_count, int experts, int width, unsigned hidden_forms);
};

struct ExpansionBuffers {
    static constexpr size_t workspace_bytes = size_t{32} << 20;
    std::byte* workspace;
    uint16_t* weights;

    ExpansionBuffers(Arena& arena, size_t weight_count);
};

struct SampleBuffers {
    static constexpr int slices = 32;
    int32_t* occurrences;         // [rows][vocabulary]
    uint64_t *largest, *winners;  // [rows][slices]
    uint32_t* lowest;             // [rows]

    SampleBuffers(Arena& arena, int rows, int vocabulary);
};

size_t core_scratch_bytes(const Target& target, const Limits& limits);

}  // namespace tandem::ops::gpu

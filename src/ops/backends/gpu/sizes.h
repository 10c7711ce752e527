// The memory that the GPU kernels need. It takes no device and no module, so a plan can be made for one that is absent.
#pragma once

#include <algorithm>

#include "ops/arena.h"
#include "ops/backend.h"

namespace tandem::ops::gpu {

// Matrices are stored in tiles of this many rows, the last one filled up, unless they keep the file's layout.
constexpr int tile_rows = 16;
constexpr int max_matrix_inputs = 16384;
constexpr int tile_bytes_of(gguf::TensorType type) { return tile_rows * int(gguf::row_bytes(type, segment_width)); }
bool is_tiled(gguf::TensorType type, Use use);
Form form_for(gguf::TensorType type, Use use);
// Whether run_approximately gives matrices of the type to the library, which reads the `halves` form.
bool expands(gguf::TensorType type);

// Operations with buffers run one after another, so each lays them out from the start of one scratch.

// Rows that go through the same weights: consecutive rows of the step, or routes to one expert.
struct alignas(16) Batch {
    int expert, begin, count;
};

constexpr int narrow_batch = 8;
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

// Unpacked, 64 keys alone would exceed the 64 KiB of shared memory that AMD's blocks have.
constexpr int keys_in_split(bool small_shared_memory) { return small_shared_memory ? 32 : 64; }

struct SplitBuffers {
    int splits;        // a bound
    float* softmaxes;  // [row][head][split][2]
    float* sums;       // [row][head][split][512]

    SplitBuffers(Arena& arena, int rows, int heads, int split_count);
};

struct IndexBuffers {
    static constexpr int head_tile = 8;
    static constexpr size_t most_scores = size_t{32} << 20;
    int head_tiles, score_stride;
    uint16_t* queries;
    float* weights;  // [rows][head_tiles · 8], scaled, and 0 beyond the last head
    float* scores;   // [rows of a pass][score_stride]

    IndexBuffers(Arena& arena, int rows, int heads, int context);
};

// Of a hyper-connection: 32 for each slice of a row.
constexpr int slice_columns = 128;
float* take_shares(Arena& arena, int rows, int width);

struct SampleBuffers {
    static constexpr int slices = 32;
    int32_t* occurrences;         // [rows][vocabulary]
    uint64_t *largest, *winners;  // [rows][slices]
    uint32_t* lowest;             // [rows]

    SampleBuffers(Arena& arena, int rows, int vocabulary);
};

// A piece stays in the processor's cache between the read and the copy, and holds at least one row of tiles.
constexpr size_t loader_piece_bytes = size_t{4} << 20;
constexpr unsigned most_loader_threads = 16;
constexpr size_t loader_staging_bytes = most_loader_threads * loader_piece_bytes;

// What a GPU's back end answers from its architecture alone.
class SizedBackend : public Backend {
public:
    explicit SizedBackend(std::string_view architecture);

    [[nodiscard]] bool is_host() const override { return false; }
    [[nodiscard]] bool records() const override { return true; }
    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, Use use) const override;
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, Use use) const override { return form_for(type, use); }
    [[nodiscard]] unsigned approximate_forms_for(gguf::TensorType type) const override;
    [[nodiscard]] int key_bytes() const override;
    [[nodiscard]] int index_key_bytes() const override;
    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override;

protected:
    [[nodiscard]] bool needs_library(const Limits& limits) const {
        return limits.approximate_weights > 0 && library_pays_;
    }

private:
    bool amd_, library_pays_;
};

}  // namespace tandem::ops::gpu

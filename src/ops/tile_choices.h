// How a GPU divides its work. No choice changes a summation order, so none changes a bit of any result.
#pragma once

namespace tandem::ops {

struct TileChoices {
    int dense_warps = 8;       // warps that share the tiles of a block in a dense GEMV
    int expert_warps = 8;      // the same for experts
    int gemv_rows = 32;        // rows up to which a dense product uses the GEMV, since a GEMM would not fill the GPU
    int gemv_routes = 2;       // the same for experts, in routes of the average expert
    int attention_heads = 64;  // heads of a block in prefill, if shared memory holds them
    int index_rows = 32;       // rows that share a block's index keys in prefill
    int mix_rows = 32;         // rows that share a block's hyper-connection weights

    bool operator==(const TileChoices&) const = default;
};

}  // namespace tandem::ops

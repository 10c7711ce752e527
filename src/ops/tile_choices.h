// How a GPU divides its work. No choice changes a summation order, so none changes a bit of any result.
#pragma once

namespace tandem::ops {

struct TileChoices {
    int dense_warps = 8;       // that share the tiles of a block, in a narrow product
    int expert_warps = 8;      // the same for experts
    int narrow_rows = 32;      // up to which a dense product reads its weights again, rather than leave the device idle
    int narrow_routes = 2;     // of the average expert, up to which experts do likewise
    int attention_heads = 64;  // of a block in prefill, if shared memory holds them
    int index_rows = 32;       // that share a block's index keys in prefill
    int mix_rows = 32;         // that share a block's hyper-connection weights

    bool operator==(const TileChoices&) const = default;
};

}  // namespace tandem::ops

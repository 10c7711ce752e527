// Fetches a warp's tiles in the GEMV: down the block's rows of tiles at one segment, and then at its next.
#pragma once

#include "ops/core/gpu/tile_types.cuh"

namespace tandem::ops::gpu {

// Indices among the tiles of a block, of which there are `count`.
struct TileOrder {
    int segments, segment_step, row_step, count;  // the row step is in tiles
    int first_row, segment, tile = first_row + segment;

    TANDEM_DEVICE bool ended() const { return tile >= count; }
    // Gives whether the segment is the same.
    TANDEM_DEVICE bool advance() {
        tile += row_step;
        if (tile < count) return true;
        segment += segment_step;
        tile = segment < segments ? first_row + segment : count;
        return false;
    }
};

// How many tiles a warp has on their way to shared memory while it multiplies another. Without any, it loads each when
// it is due. GeneralType has a buffer of its own.
template <class T>
constexpr int tiles_in_flight = [] {
    if constexpr (copies_in_background && !std::is_same_v<T, GeneralType>) return tile_bytes<T> <= 2304 ? 2 : 1;
    return 0;
}();

template <class T, int InFlight = tiles_in_flight<T>>
class TileWalk {
public:
    // `buffers` has InFlight tiles for each warp.
    TANDEM_DEVICE TileWalk(const std::byte* tiles, int /*size*/, const TileOrder& order, std::byte* buffers)
        : tiles_(tiles), order_(order), buffers_(buffers + warp_index() * InFlight * tile_bytes<T>) {
#pragma unroll
        for (int i = 0; i < InFlight; ++i) fetch();
    }

    TANDEM_DEVICE auto next() {
        finish_copy_groups<InFlight - 1>();
        sync_warp();
        const auto packed = Tile<T>::load(SharedTile{buffers_ + oldest_});
        sync_warp();
        fetch();
        return packed;
    }

private:
    TANDEM_DEVICE void fetch() {
        constexpr int piece = sizeof(uint4);
        if (!order_.ended()) {
            const int own = lane_index() * piece;
            const std::byte* from = tiles_ + (order_.tile * tile_bytes<T> + own);
#pragma unroll
            for (int offset = 0; offset < tile_bytes<T>; offset += warp_size * piece)
                if (offset + warp_size * piece <= tile_bytes<T> || offset + own < tile_bytes<T>)
                    start_weight_copy(buffers_ + oldest_ + offset + own, from + offset);
            order_.advance();
        }
        end_copy_group();
        if constexpr (InFlight > 1) oldest_ = oldest_ == (InFlight - 1) * tile_bytes<T> ? 0 : oldest_ + tile_bytes<T>;
    }

    const std::byte* tiles_;
    TileOrder order_;
    std::byte* buffers_;
    int oldest_ = 0;
};

template <class T>
class TileWalk<T, 0> {
public:
    TANDEM_DEVICE TileWalk(const std::byte* tiles, int size, const TileOrder& order, std::byte* /*buffers*/)
        : tiles_(tiles), size_(size), order_(order) {}

    TANDEM_DEVICE auto next() {
        const std::byte* tile = tiles_ + min(order_.tile, order_.count - 1) * size_;
        order_.advance();
        return Tile<T>::load(GlobalTile{tile});
    }

private:
    const std::byte* tiles_;
    int size_;
    TileOrder order_;
};

}  // namespace tandem::ops::gpu

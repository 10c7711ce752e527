// One tile for all of quant::GeneralTypes, so that they share two kernels: the segments of 16 rows, as in the file.
//
// The warp copies four rows at a time into shared memory, and unpacks them there through the type's description. The
// eight lanes that own those rows then take them. So the switch over the types is compiled once, in a loop.
#pragma once

#include "ops/core/gpu/tiles.cuh"

namespace tandem::ops::gpu {

// This tag stands for any of those types.
struct GeneralType {
    static constexpr bool quantised = true, has_offset = false;  // it makes its own sums of the inputs
    static constexpr int input_block = 32;
};

template <>
struct Tile<GeneralType> {
    static constexpr bool in_halves = true;
    static constexpr int rows_at_once = 4;
    using Packed = const uint8_t*;

    struct alignas(16) UnpackedRow {
        uint32_t codes[4][halves_per_segment];  // by t
        float scales[halves_per_segment], negated_offsets[groups_per_segment];
    };
    static constexpr int largest_row = tile_bytes<quant::ROCMFP8> / tile_rows;
    static_assert(sizeof(UnpackedRow) >= largest_row, "the stored rows take the unpacked ones' place");
    struct Table {
        UnpackedRow rows[most_product_warps][rows_at_once];
        gguf::TensorType type;
        int row_bytes;

        TANDEM_DEVICE void fill(const TileSource& source) {
            if (threadIdx.x == 0) {
                type = source.type;
                row_bytes = source.tile_bytes / tile_rows;
            }
            __syncthreads();
        }
    };
    // A lane's part of the work on four rows: quads `lane` and `lane` + 32 of each, and one group of one row.
    struct Share {
        uint32_t codes[2][rows_at_once];
        float2 scales;
        float offset;
    };

    // Rows are read only when they are unpacked. A smaller type fetches some of the next tile too.
    TANDEM_DEVICE static Packed load(GlobalTile tile) {
        prefetch_line(tile.bytes + lane_index() * cache_line);
        return reinterpret_cast<const uint8_t*>(tile.bytes);
    }

    TANDEM_DEVICE static void copy_rows(const uint8_t* from, int bytes, void* to) {
        constexpr int most = divide_up(rows_at_once * largest_row, warp_size * 8);
        uint2 pieces[most];
        const auto place = [&](int i) { return 8 * min(i * warp_size + lane_index(), bytes / 8 - 1); };
#pragma unroll
        for (int i = 0; i < most; ++i) pieces[i] = load_weights(reinterpret_cast<const uint2*>(from + place(i)));
#pragma unroll
        for (int i = 0; i < most; ++i)
            if (8 * (i * warp_size + lane_index()) < bytes) at<uint2>(static_cast<uint8_t*>(to) + place(i)) = pieces[i];
    }

    template <class T>
    TANDEM_DEVICE static void unpack_share(const uint8_t* rows, unsigned lane, Share& share) {
        const auto block_at = [&](unsigned row, unsigned j) {
            return rows + row * (tile_bytes<T> / tile_rows) + j / T::weights * T::bytes;
        };
#pragma unroll 1
        for (unsigned quad = lane; quad < segment_width / 4; quad += warp_size) {
#pragma unroll
            for (int row = 0; row < rows_at_once; ++row) {
                share.codes[0][row] = share.codes[1][row];
                share.codes[1][row] = T::quad(block_at(row, 4 * quad), int(quad % (T::weights / 4)));
            }
        }
        const uint8_t* block = block_at(lane / 8, lane % 8 * 32);
        const auto j = int(lane % 8 * 32 % T::weights);
        share.scales = {quant::scale_of_weight<T>(block, j),
                        quant::scale_of_weight<T>(block, T::group == 16 ? j + 16 : j)};
        share.offset = quant::offset_of_weight<T>(block, j);
    }

    template <class... Types>
    TANDEM_DEVICE static void unpack_in_place(quant::TypeList<Types...>, gguf::TensorType type, UnpackedRow* rows) {
        // The index goes through a shuffle. Otherwise the compiler keeps this lane's field offsets for every type in
        // registers.
        const unsigned lane = from_lane(lane_index(), lane_index()) % unsigned(warp_size);
        Share share{};
        (void)((type == Types::type &&
                (unpack_share<Types>(reinterpret_cast<const uint8_t*>(rows), lane, share), true)) ||
               ...);
        sync_warp();
#pragma unroll
        for (int i = 0; i < 2 * rows_at_once; ++i)
            rows[i / 2].codes[lane % 4][lane / 4 + 8 * (i % 2)] = share.codes[i % 2][i / 2];
        at<float2>(&rows[lane / 8].scales[2 * (lane % 8)]) = share.scales;
        rows[lane / 8].negated_offsets[lane % 8] = -share.offset;
    }

    TANDEM_DEVICE static OffsetHalves unpack(Packed tile, Table& table) {
        UnpackedRow* rows = table.rows[warp_index()];
        const int own = lane_index() / 4 * 2, t = lane_index() % 4;
        const UnpackedRow &first = rows[own % rows_at_once], &second = rows[own % rows_at_once + 1];
        OffsetHalves halves{};
#pragma unroll 1
        for (int row = 0; row < tile_rows; row += rows_at_once) {
            copy_rows(tile + row * table.row_bytes, rows_at_once * table.row_bytes, rows);
            sync_warp();
            unpack_in_place(quant::GeneralTypes{}, table.type, rows);
            sync_warp();
            if (own / rows_at_once == row / rows_at_once) {
#pragma unroll
                for (int half = 0; half < halves_per_segment; ++half) {
                    halves.codes[half] = {first.codes[t][half], second.codes[t][half]};
                    halves.scales[half] = {first.scales[half], second.scales[half]};
                    halves.negated_offsets[half / 2] = {first.negated_offsets[half / 2],
                                                        second.negated_offsets[half / 2]};
                }
            }
            sync_warp();
        }
        return halves;
    }
};

}  // namespace tandem::ops::gpu

// One tile for all of quant::GeneralTypes, so that they share two kernels: the segments of 16 rows, as in the file.
//
// The warp unpacks four rows at a time through the type's description, into shared memory, and the eight lanes that own
// those rows then take them. So the switch over the types is compiled once, in a loop.
#pragma once

#include "backend/gpu/kernels/tiles.cuh"

namespace tandem::backend::gpu {

// Stands for any of them.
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
    struct Table {
        UnpackedRow rows[most_product_warps][rows_at_once];
        gguf::TensorType type;

        TANDEM_DEVICE void fill(const TileSource& source) {
            if (threadIdx.x == 0) type = source.type;
            __syncthreads();
        }
    };

    // Rows are read only when they are unpacked. A smaller type fetches some of the next tile too.
    TANDEM_DEVICE static Packed load(const std::byte* tile) {
        prefetch_line(tile + lane_index() * cache_line / 2);
        return reinterpret_cast<const uint8_t*>(tile);
    }

    template <class T>
    TANDEM_DEVICE static void unpack_rows(const uint8_t* tile, int first_row, unsigned lane, UnpackedRow* out) {
        constexpr int row_bytes = tile_bytes<T> / tile_rows;
        const auto block_at = [&](int row, int j) {
            return tile + (first_row + row) * row_bytes + j / T::weights * T::bytes;
        };
#pragma unroll 1
        for (unsigned quad = lane; quad < segment_width / 4; quad += warp_size) {
#pragma unroll
            for (int row = 0; row < rows_at_once; ++row)
                out[row].codes[quad % 4][quad / 4] = T::quad(block_at(row, 4 * quad), quad % (T::weights / 4));
        }
        const int row = int(lane / 8), group = int(lane % 8), j = 32 * group % T::weights;
        const uint8_t* block = block_at(row, 32 * group);
        at<float2>(&out[row].scales[2 * group]) = {quant::scale_of_weight<T>(block, j),
                                                   quant::scale_of_weight<T>(block, T::group == 16 ? j + 16 : j)};
        out[row].negated_offsets[group] = -quant::offset_of_weight<T>(block, j);
    }

    template <class... Types>
    TANDEM_DEVICE static void unpack_rows(quant::TypeList<Types...>, gguf::TensorType type, const uint8_t* tile,
                                          int first_row, UnpackedRow* out) {
        // Through a shuffle, or the compiler keeps in registers where every type has this lane's fields.
        const unsigned lane = from_lane(lane_index(), lane_index()) % unsigned(warp_size);
        (void)((type == Types::type && (unpack_rows<Types>(tile, first_row, lane, out), true)) || ...);
    }

    TANDEM_DEVICE static OffsetHalves unpack(Packed tile, Table& table) {
        UnpackedRow* rows = table.rows[warp_index()];
        const int own = lane_index() / 4 * 2, t = lane_index() % 4;
        const UnpackedRow &first = rows[own % rows_at_once], &second = rows[own % rows_at_once + 1];
        OffsetHalves halves{};
#pragma unroll 1
        for (int row = 0; row < tile_rows; row += rows_at_once) {
            unpack_rows(quant::GeneralTypes{}, table.type, tile, row, rows);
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

}  // namespace tandem::backend::gpu

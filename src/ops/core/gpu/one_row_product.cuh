// The value of one segment for a single input row, in the arithmetic of segment_product.cuh. Lane (g, t) gets that of
// weight row 2g + t % 2.
//
// One row would leave seven of the tensor core's eight columns idle, and every lane applying all of a segment's scales.
// Here each group or half gets a column of its own instead, with zeros in the others, so that a lane receives a quarter
// of the sums and needs only their scales.
//
// Order: integer sums are exact in any order. With float scales, the running value passes through the lanes in turn.
#pragma once

#include "ops/core/gpu/segment_product.cuh"

namespace tandem::ops::gpu {

TANDEM_DEVICE float of_own_row(float2 pair) { return lane_index() % 2 == 0 ? pair.x : pair.y; }

// Adds the four lanes' parts of two rows' sums, and gives that of the lane's own row.
TANDEM_DEVICE int sum_of_own_row(int first, int second) {
    const bool even = lane_index() % 2 == 0;
    const int half = (even ? first : second) + from_partner(even ? second : first, 1);
    return half + from_partner(half, 2);
}

// For tiles that unpack to OwnGroups. Column g holds group g.
class InputByGroups {
public:
    TANDEM_DEVICE void load(const InputRow& row, const float* scale) {
        const int column = lane_index() / 4;
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) pairs_[pair] = column / 2 == pair ? row.codes(column) : uint2{};
        scale_ = *scale;
    }

    // Both groups of a pair meet both columns, so they go to separate sums, and half of each is ignored.
    TANDEM_DEVICE float times(const OwnGroups& weights) const {
        int4 even{}, odd{};
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
            even = multiply_int8(weights.codes[2 * pair], pairs_[pair], even);
            odd = multiply_int8(weights.codes[2 * pair + 1], pairs_[pair], odd);
        }
        const auto scale = [&](int index) { return byte_of(weights.group_scales, index); };
        const int sum = sum_of_own_row(scale(0) * even.x + scale(2) * odd.y, scale(1) * even.z + scale(3) * odd.w);
        return float(sum) * of_own_row(weights.scale) * scale_;
    }

private:
    uint2 pairs_[4];
    float scale_;
};

// For tiles that unpack to OwnHalves. Column g holds half g / 4 of groups 2 · (g % 4) and the next.
class InputByHalves {
public:
    TANDEM_DEVICE void load(const InputRow& row, const float* scale) {
        const int column = lane_index() / 4;
        const bool in_half = column / 4 == lane_index() % 4 / 2;
#pragma unroll
        for (int group = 0; group < groups_per_segment; ++group)
            if (in_half && column % 4 == group / 2) groups_[group] = row.codes(group);
        sums_ = row.sums();
        scale_ = *scale;
    }

    // The sum of a half is at most 16 · 12 · 127, so two fit a word.
    TANDEM_DEVICE float times(const OwnHalves& weights) const {
        int4 even{}, odd{};
#pragma unroll
        for (int group = 0; group < groups_per_segment; group += 2) {
            even = multiply_int8(weights.codes[group], groups_[group], even);
            odd = multiply_int8(weights.codes[group + 1], groups_[group + 1], odd);
        }
        const auto scaled = [&](int2 of_even, int2 of_odd, int row) {
            const auto shorts = [](int2 sums) { return pick_bytes(sums.x, sums.y, 0x5410); };
            return add_pair_products(shorts(of_odd), weights.group_scales.y, row,
                                     add_pair_products(shorts(of_even), weights.group_scales.x, row, 0));
        };
        const auto offset = [&](uint32_t offsets) {
            return add_pair_products(sums_.y, offsets, 1, add_pair_products(sums_.x, offsets, 0, 0));
        };
        const int sum = sum_of_own_row(scaled({even.x, even.y}, {odd.x, odd.y}, 0),
                                       scaled({even.z, even.w}, {odd.z, odd.w}, 1) >> 2);
        const int offsets = sum_of_own_row(offset(weights.offsets.x), offset(weights.offsets.y));
        return fmaf(float(offsets), -of_own_row(weights.offset_scale), float(sum) * of_own_row(weights.scale)) * scale_;
    }

private:
    uint2 groups_[groups_per_segment]{}, sums_;
    float scale_;
};

// For tiles with a float scale for each half. Lane t receives the sums of halves 4t to 4t + 3.
class InputByScaledHalves {
public:
    TANDEM_DEVICE void load(const InputRow& row, const float* all_scales) {
        scales_ = at<float2>(all_scales + 2 * (lane_index() % 4));
        const int column = lane_index() / 4, first = column / 2 * 4 + column % 2;
        halves_[0] = row.half(first);
        halves_[1] = row.half(first + 2);
    }

    // `scales` are in the order of OwnSums.
    TANDEM_DEVICE float times(const ScaledHalves& weights, const float4 (&scales)[2]) const {
        const OwnSums sums = sums_by_column(weights.codes);
        return add_lane_by_lane(scaled_sums(sums.of_group[0], scales[0]), scaled_sums(sums.of_group[1], scales[1]));
    }
    TANDEM_DEVICE float times(const CodebookHalves& weights, const float4 (&scales)[2]) const {
        const OwnSums high = sums_by_column(weights.high), low = sums_by_column(weights.low);
        return add_lane_by_lane(joined_digits(high.of_group[0], low.of_group[0]) * scales[0],
                                joined_digits(high.of_group[1], low.of_group[1]) * scales[1]);
    }

private:
    // Of groups 2t and 2t + 1, each with the first row's two halves and then the second's. They begin at shift_bits.
    struct OwnSums {
        int4 of_group[2];
    };

    TANDEM_DEVICE OwnSums sums_by_column(const uint2 (&codes)[halves_per_segment]) const {
        const int column = lane_index() / 4;
        OwnSums sums{{shift_bits(), shift_bits()}};
#pragma unroll
        for (int group = 0; group < groups_per_segment; ++group) {
            const uint2 low = codes[2 * group], high = codes[2 * group + 1];
            const auto in_column = [&](int half) { return column == group / 2 * 2 + half ? halves_[group % 2] : 0U; };
            int4& sum = sums.of_group[group % 2];
            sum = multiply_int8({low.x, low.y, high.x, high.y}, {in_column(0), in_column(1)}, sum);
        }
        return sums;
    }

    TANDEM_DEVICE float add_lane_by_lane(float4 first, float4 second) const {
        const auto add = [&](float value, float a, float b, float c, float d, int t) {
            value = fmaf(d, scales_.y, fmaf(c, scales_.y, fmaf(b, scales_.x, fmaf(a, scales_.x, value))));
            return from_lane(value, (lane_index() & ~3) + t);
        };
        float even = 0, odd = 0;
#pragma unroll
        for (int t = 0; t < 4; ++t) {
            even = add(even, first.x, first.y, second.x, second.y, t);
            odd = add(odd, first.z, first.w, second.z, second.w, t);
        }
        return of_own_row({even, odd});
    }

    uint32_t halves_[2];  // for this lane's column
    float2 scales_;       // of groups 2t and 2t + 1
};

template <class T>
using OneRowInput = std::conditional_t<has_halves<T>, InputByScaledHalves,
                                       std::conditional_t<T::has_offset, InputByHalves, InputByGroups>>;

template <class T, class Packed, class Table>
TANDEM_DEVICE float one_row_product(const Packed& packed, const Table& table, const OneRowInput<T>& input) {
    if constexpr (has_halves<T>) {
        float4 scales[2];
        Tile<T>::own_scales(packed, table, scales);
        return input.times(Tile<T>::unpack(packed, table), scales);
    } else {
        return input.times(Tile<T>::unpack_own(packed, table));
    }
}

}  // namespace tandem::ops::gpu

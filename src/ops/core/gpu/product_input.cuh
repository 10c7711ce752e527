// One segment of eight input rows, as lane (g, t) needs it: its quarter of the codes of row g, and the scales of rows
// 2t and 2t + 1. It is read from memory as it is used, or held in registers. Both offer the same members.
#pragma once

#include "ops/core/gpu/tile_types.cuh"

namespace tandem::ops::gpu {

// What a segment of one input row takes in each plane.
template <class T>
struct InputSizes {
    static constexpr int code_bytes = T::quantised ? segment_width : 2 * segment_width;
    static constexpr int scales = [] {
        if constexpr (T::quantised) return segment_width / T::input_block;
        return 0;
    }();
    static constexpr int sums = [] {
        if constexpr (T::quantised) return T::has_offset ? segment_width / 16 : 0;
        return 0;
    }();
};

// The segment of row g, in global or shared memory.
struct InputRow {
    const std::byte* all_codes;  // int8 or 16-bit floats
    const int16_t* all_sums;

    TANDEM_DEVICE uint2 codes(int group) const { return at<uint2>(all_codes + 32 * group + 8 * (lane_index() % 4)); }
    TANDEM_DEVICE uint32_t half(int index) const {
        return at<uint32_t>(all_codes + 16 * index + 4 * (lane_index() % 4));
    }
    TANDEM_DEVICE uint4 values(int group) const { return at<uint4>(all_codes + 64 * group + 16 * (lane_index() % 4)); }
    TANDEM_DEVICE uint2 sums() const { return at<uint2>(all_sums + 4 * (lane_index() % 4)); }
};

struct InputInMemory : InputRow {
    const float* scales[2];
    bool one_row = false;  // all eight are the same

    // These serve inputs in blocks of 32.
    struct BlockScales {
        uint4 of_row[2][2];

        TANDEM_DEVICE float2 of(int group) const {
            return {float_of(word_of(of_row[0], group)), float_of(word_of(of_row[1], group))};
        }
    };
    TANDEM_DEVICE BlockScales block_scales() const {
        return {{{at<uint4>(scales[0]), at<uint4>(scales[0] + 4)}, {at<uint4>(scales[1]), at<uint4>(scales[1] + 4)}}};
    }
    // These serve inputs in blocks of 256.
    TANDEM_DEVICE float2 segment_scales() const { return {*scales[0], *scales[1]}; }
};

// Its loads are all in flight at once. Left to the compiler, they would wait for each other to save registers.
template <class T>
class HeldInput {
public:
    TANDEM_DEVICE HeldInput(const InputRow& row, const float* scales, bool all_rows_equal) : one_row(all_rows_equal) {
#pragma unroll
        for (int group = 0; group < groups_per_segment; ++group) {
            if constexpr (!T::quantised)
                groups_[group] = row.values(group);
            else
                groups_[group] = has_halves<T> ? uint2{row.half(2 * group), row.half(2 * group + 1)} : row.codes(group);
        }
        if constexpr (InputSizes<T>::sums > 0) sums_ = row.sums();
        if constexpr (InputSizes<T>::scales == 1) {
            const float own = *scales;
            scales_ = {from_lane(own, 8 * (lane_index() % 4)), from_lane(own, 8 * (lane_index() % 4) + 4)};
        } else if constexpr (InputSizes<T>::scales > 1) {
            scales_ = at<float2>(scales + 2 * (lane_index() % 4));
        }
    }

    TANDEM_DEVICE uint2 codes(int group) const { return groups_[group]; }
    TANDEM_DEVICE uint32_t half(int index) const {
        return index % 2 == 0 ? groups_[index / 2].x : groups_[index / 2].y;
    }
    TANDEM_DEVICE uint4 values(int group) const { return groups_[group]; }
    TANDEM_DEVICE uint2 sums() const { return sums_; }

    // A lane holds only two scales of its own row, and shuffles in the others when it needs them.
    struct BlockScales {
        float2 own;

        TANDEM_DEVICE float2 of(int group) const {
            const float scale = group % 2 == 0 ? own.x : own.y;
            const int holder = 8 * (lane_index() % 4) + group / 2;
            return {from_lane(scale, holder), from_lane(scale, holder + 4)};
        }
    };
    TANDEM_DEVICE BlockScales block_scales() const { return {scales_}; }
    TANDEM_DEVICE float2 segment_scales() const { return scales_; }

    const bool one_row;

private:
    std::conditional_t<T::quantised, uint2, uint4> groups_[groups_per_segment];
    uint2 sums_{};
    float2 scales_{};
};

}  // namespace tandem::ops::gpu

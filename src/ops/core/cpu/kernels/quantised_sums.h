// The arithmetic of a quantised product for one segment, one input row and 16 outputs, as docs/arithmetic.md fixes it.
// The general GEMV and GEMM kernels both call these functions.
#pragma once

#ifdef TANDEM_KERNELS_AVX512
#include "ops/core/cpu/kernels/unpack_grid_bytes.h"
#else
#include "ops/core/cpu/kernels/unpack_iq2_nibbles.h"
#endif
#include "ops/core/cpu/kernels/unpack_k.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

// One segment of one input row, in the order of an unpacker's codes.
struct alignas(32) InputSegment {
    int8_t codes[segment_words][4];
    int32_t starts[2 * segment_spans];  // each group's integer sum starts here, to cancel the weights' bias
    float scales[segment_spans];        // only the first in blocks of 256
    int16_t sums[segment_spans][2];     // of each 16 codes
};

template <class U>
TANDEM_PORTABLE const Int8Rows& rounded_input(const ProductJob& job) {
    return U::Type::weights == segment_width ? job.input.by_256 : job.input.by_32;
}

template <class U>
void pack_input(const ProductJob& job, int row, int segment, InputSegment& packed) {
    constexpr int block = U::Type::weights;
    const Int8Rows& input = rounded_input<U>(job);
    const size_t first = job.input_offset(row) + size_t(segment) * segment_width;
    const auto* codes = reinterpret_cast<const uint8_t*>(input.codes + first);
    memcpy(packed.scales, input.scales + first / block, segment_width / block * sizeof(float));

    U::order_inputs(codes, reinterpret_cast<int8_t*>(packed.codes));

    if constexpr (block == segment_width) {
        memcpy(packed.sums, input.sums + first / 16, sizeof packed.sums);
        for (int g = 0; g < U::groups; ++g)
            packed.starts[g] = -U::bias * (U::groups == segment_spans ? packed.sums[g][0] + packed.sums[g][1]
                                                                      : packed.sums[g / 2][g % 2]);
    } else if constexpr (U::bias != 0) {
        int32_t sums[segment_spans][2];
        store(sums, sums_of_sixteen(codes));
        for (int g = 0; g < segment_spans; ++g) packed.starts[g] = -U::bias * (sums[g][0] + sums[g][1]);
    }
}

// `running` starts at 0. It is the integer I in blocks of 256, and the bits of the float v in blocks of 32.
// A group's sum begins as start_group, gains each word by add_word, and joins `running` by finish_group.
template <class U>
TANDEM_PORTABLE Words start_group(const InputSegment& input, int g) {
    static_assert(U::bias == 0 || U::group_scale != GroupScale::Short);
    return U::bias != 0 ? all_words(input.starts[g]) : Words{};
}

template <class U>
TANDEM_PORTABLE Words add_word(const Words& sum, const Words& codes, const InputSegment& input, int g, int i) {
    const Words inputs = all_words_at(input.codes[g * U::group_words + i]);
    if constexpr (U::group_scale == GroupScale::Short) return add_small_products(sum, codes, inputs);
    return add_byte_products<U::signed_codes>(sum, codes, inputs);
}

template <class U>
TANDEM_PORTABLE Words finish_group(const Words& running, const Words& sum, const Words& scale,
                                   const InputSegment& input, int g) {
    if constexpr (U::group_scale == GroupScale::Short) return add_scaled(running, sum, scale);
    if constexpr (U::group_scale == GroupScale::Integer) return running + sum * scale;
    return bits_as_words(
        fma(integers_to_floats(sum) * bits_as_floats(scale), all_floats(input.scales[g]), bits_as_floats(running)));
}

template <class U>
TANDEM_PORTABLE Floats segment_value(const Words& running, const SegmentScales& scales, const InputSegment& input) {
    if constexpr (U::group_scale == GroupScale::FloatBits) return bits_as_floats(running);
    Floats value = integers_to_floats(running) * scales.scale;
    if constexpr (U::Type::has_offset) {
        Words offset{};
#pragma GCC unroll 8
        for (int g = 0; g < segment_spans; ++g)
            offset = add_short_products(offset, scales.offsets[g], all_words_at(input.sums[g]));
        value = fma(-integers_to_floats(offset), scales.offset_scale, value);
    }
    return value * all_floats(input.scales[0]);
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET

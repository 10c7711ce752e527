// GEMV for interleaved Q8_0 weights and one input row, by ReadPattern::SeveralStreams. The arithmetic is that of
// quantised_sums.h.
// It reads neighbouring segments side by side, one group of each at a time. Their values are still added in ascending
// order.
#pragma once

#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/quantised_sums.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

constexpr int segments_abreast = 4;

TANDEM_PORTABLE Words add_interleaved_group(const Words& running, const InterleavedSegment& weights,
                                            const InputSegment& input, int g) {
    using U = InterleavedUnpacker;
    Words sum = start_group<U>(input, g);
#pragma GCC unroll 8
    for (int i = 0; i < U::group_words; ++i) sum = add_word<U>(sum, U::codes_of(weights, g, i), input, g, i);
    return finish_group<U>(running, sum, U::scales_of(weights, g), input, g);
}

// The job's segments are a multiple of `segments_abreast`.
[[gnu::noinline]] inline void stream_interleaved_row(const ProductJob& job, Range outputs, const InputSegment* inputs) {
    constexpr size_t group_bytes = sizeof(InterleavedSegment) / InterleavedUnpacker::groups;
    const int segments = job.inputs / segment_width;
    const auto* weights =
        reinterpret_cast<const InterleavedSegment*>(job.weights) + ptrdiff_t(outputs.begin / lanes) * segments;
    for (int output = outputs.begin; output < outputs.end; output += lanes) {
        Floats total{};
        for (int first = 0; first < segments; first += segments_abreast, weights += segments_abreast) {
            Words running[segments_abreast] = {};
#pragma GCC unroll 1
            for (int g = 0; g < InterleavedUnpacker::groups; ++g) {
#pragma GCC unroll 4
                for (int i = 0; i < segments_abreast; ++i) {
                    running[i] = add_interleaved_group(running[i], weights[i], inputs[first + i], g);
                    prefetch<CacheLevel::First>(
                        reinterpret_cast<const uint8_t*>(weights + segments_abreast + i) + g * group_bytes,
                        group_bytes);
                }
            }
#pragma GCC unroll 4
            for (const Words& value : running) total = total + bits_as_floats(value);
        }
        store_outputs(job.out_row(0) + output, total, outputs.end - output);
    }
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET

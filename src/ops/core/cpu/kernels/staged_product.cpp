// out = weights · input through staged.h: 0 plus the value of each segment, ascending, as docs/arithmetic.md fixes it.
// GEMV and GEMM walk the weights as in quantised_product.cpp. Only the innermost
// loops depend on the arithmetic, and they are reached through pointers.
#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/staged.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

// One segment of one input row.
struct alignas(32) StagedInput {
    int8_t codes[segment_words][4];
    int32_t starts[2 * segment_spans];  // each group's integer sum starts here, to cancel the weights' bias
    float scales[segment_spans];        // only the first in blocks of 256
    float sums[segment_spans];          // of each 32 codes
};

constexpr bool has_wide_codes(Staging staging) { return staging == Staging::Codebooks || staging == Staging::General; }

constexpr bool sums_segment(Staging staging) {
    return staging == Staging::SegmentBy16 || staging == Staging::SegmentBy32;
}
constexpr bool groups_by_32(Staging staging) { return staging == Staging::Of32 || staging == Staging::SegmentBy32; }

void stage_input(const ProductJob& job, Staging staging, int row, int segment, StagedInput& staged) {
    const int block = sums_segment(staging) ? segment_width : 32;
    const Int8Rows& input = block == 32 ? job.input.by_32 : job.input.by_256;
    const size_t first = job.input_offset(row) + size_t(segment) * segment_width;
    memcpy(staged.codes, input.codes + first, segment_width);
    if (block == 32) {
        memcpy(staged.scales, input.scales + first / 32, sizeof staged.scales);
    } else {
        staged.scales[0] = input.scales[first / segment_width];
    }

    const int bias = has_wide_codes(staging) ? native::signed_bias : staged_bias;
    const Words sixteens = sums_of_sixteen(reinterpret_cast<const uint8_t*>(input.codes + first));
    int32_t sums[segment_spans][2];
    store(sums, sixteens);
    store(staged.starts, sixteens * all_words(uint32_t(-bias)));
    for (int span = 0; span < segment_spans; ++span) staged.sums[span] = float(sums[span][0] + sums[span][1]);
    if (groups_by_32(staging))
        for (int span = 0; span < segment_spans; ++span) staged.starts[span] = -bias * (sums[span][0] + sums[span][1]);
}

// Adds one segment's values to totals[Rows][Vectors].
template <Staging S, int Rows, int Vectors>
void add_staged(const StagedSegment* weights, const StagedInput* inputs, Floats* totals) {
    constexpr int count = Rows * Vectors;  // sum s is of row s / Vectors and vector s % Vectors
    constexpr int words = groups_by_32(S) ? 8 : 4, digits = S == Staging::Codebooks ? 2 : 1;
    Words running[count];  // the integer I of a whole segment, or the bits of the float v
#pragma GCC unroll 16
    for (Words& value : running) value = {};
    const auto add_term = [&](int s, const Floats& term, int span) __attribute__((always_inline)) {
        running[s] = bits_as_words(fma(term, all_floats(inputs[s / Vectors].scales[span]), bits_as_floats(running[s])));
    };
#pragma GCC unroll 1
    for (int g = 0; g < segment_words / words; ++g) {
        Words sums[count];
#pragma GCC unroll 2
        for (int digit = 0; digit < digits; ++digit) {
#pragma GCC unroll 16
            for (int s = 0; s < count; ++s) {
                const Words start = all_words(inputs[s / Vectors].starts[g]);
                sums[s] = digit == 0 ? start : (sums[s] << 8) + start;
            }
#pragma GCC unroll 4
            for (int i = 0; i < words; ++i) {
                Words codes[Vectors];
#pragma GCC unroll 4
                for (int v = 0; v < Vectors; ++v)
                    codes[v] = settled(load_words(weights[v].codes[(g * digits + digit) * words + i]));
#pragma GCC unroll 16
                for (int s = 0; s < count; ++s)
                    sums[s] = add_byte_products<has_wide_codes(S)>(
                        sums[s], codes[s % Vectors], all_words_at(inputs[s / Vectors].codes[g * words + i]));
            }
        }
#pragma GCC unroll 16
        for (int s = 0; s < count; ++s) {
            const Words scale = load_words(weights[s % Vectors].group_scales[g]);
            if constexpr (sums_segment(S)) {
                running[s] = running[s] + sums[s] * scale;
            } else {
                add_term(s, integers_to_floats(sums[s]) * bits_as_floats(scale), g * words / 8);
            }
        }
        if (S != Staging::General || g % 2 == 0) continue;
#pragma GCC unroll 16
        for (int s = 0; s < count; ++s) {
            const Floats offset = load_floats(weights[s % Vectors].negated_offsets[g / 2]);
            add_term(s, all_floats(inputs[s / Vectors].sums[g / 2]) * offset, g / 2);
        }
    }
#pragma GCC unroll 16
    for (int s = 0; s < count; ++s) {
        Floats value = bits_as_floats(running[s]);
        if constexpr (sums_segment(S))
            value = integers_to_floats(running[s]) * load_floats(weights[s % Vectors].scale) *
                    all_floats(inputs[s / Vectors].scales[0]);
        totals[s] = totals[s] + value;
    }
}

using AddStaged = void (*)(const StagedSegment*, const StagedInput*, Floats*);

template <int Rows, int Vectors>
AddStaged multiplier_for(Staging staging) {
    switch (staging) {
        case Staging::Of32: return add_staged<Staging::Of32, Rows, Vectors>;
        case Staging::Of16: return add_staged<Staging::Of16, Rows, Vectors>;
        case Staging::SegmentBy16: return add_staged<Staging::SegmentBy16, Rows, Vectors>;
        case Staging::SegmentBy32: return add_staged<Staging::SegmentBy32, Rows, Vectors>;
        case Staging::Codebooks: return add_staged<Staging::Codebooks, Rows, Vectors>;
        default: return add_staged<Staging::General, Rows, Vectors>;
    }
}

// A job's weights, in the file's layout.
class StagedWeights {
public:
    explicit StagedWeights(const ProductJob& job)
        : job_(job), type_(staged_type(job.type)), row_bytes_(job.inputs / segment_width * type_.segment_bytes) {}

    [[nodiscard]] Staging staging() const { return type_.staging; }
    [[nodiscard]] size_t segment_bytes() const { return type_.segment_bytes; }
    [[nodiscard]] const uint8_t* at(int output, int segment) const {
        return reinterpret_cast<const uint8_t*>(job_.weights) + output * row_bytes_ + segment * segment_bytes();
    }

    // The last rows of a matrix are copied, so that nothing beyond it is read.
    void unpack(int output, int segment, StagedSegment& out) const {
        if (output + lanes <= job_.outputs) return type_.unpack(job_, {at(output, segment), row_bytes_}, out);
        uint8_t padded[lanes][segment_spans * quant::ROCMFP8::bytes] = {};  // sized for the largest type
        for (int row = output; row < job_.outputs; ++row)
            memcpy(padded[row - output], at(row, segment), segment_bytes());
        type_.unpack(job_, {reinterpret_cast<const uint8_t*>(padded), sizeof padded[0]}, out);
    }

private:
    const ProductJob& job_;
    StagedType type_;
    size_t row_bytes_;
};

struct StagedStreamMemory {
    StagedInput inputs[max_product_inputs / segment_width * max_gemv_rows];  // [segments][rows]
};

void stream_staged(const ProductJob& job, Range outputs, Workspace& workspace) {
    const StagedWeights weights(job);
    const int segments = job.inputs / segment_width;
    StagedInput* inputs = memory_of<StagedStreamMemory>(workspace).inputs;
    if (workspace.packed_job != job.serial)
        for (int i = 0; i < segments * job.rows; ++i)
            stage_input(job, weights.staging(), i % job.rows, i / job.rows, inputs[i]);
    workspace.packed_job = job.serial;

    // No hardware prefetcher follows 16 rows at a time, so a later strip is prefetched while one is multiplied.
    const size_t share = lanes * weights.segment_bytes(), lead = job.prefetch_distance(segments * share);
    if (weights.at(outputs.begin, 0) != workspace.prefetched) prefetch(weights.at(outputs.begin, 0), lead);
    workspace.prefetched = weights.at(outputs.end, 0);
    const AddStaged add = multiplier_for<1, 1>(weights.staging());
    StagedSegment staged;
    for (int output = outputs.begin; output < outputs.end; output += lanes) {
        Floats totals[max_gemv_rows] = {};
        for (int segment = 0; segment < segments; ++segment) {
            const uint8_t* ahead = weights.at(output, 0) + lead + segment * share;
            prefetch(ahead, share / 2);
            weights.unpack(output, segment, staged);
            prefetch(ahead + share / 2, share / 2);
            for (int row = 0; row < job.rows; ++row) add(&staged, &inputs[segment * job.rows + row], &totals[row]);
        }
        for (int row = 0; row < job.rows; ++row)
            store_outputs(job.out_row(row) + output, totals[row], outputs.end - output);
    }
}

struct StagedTileMemory {
    StagedSegment weights[tile_vectors];
    StagedInput inputs[max_tile_rows];
    TileTotals totals;
};

void tile_staged(const ProductJob& job, Range rows, Range outputs, Workspace& workspace) {
    const StagedWeights weights(job);
    const AddStaged add = multiplier_for<tile_rows, tile_vectors>(weights.staging());
    const int padded_rows = round_up(rows.size(), tile_rows), strips = divide_up(outputs.size(), tile_outputs);
    auto& memory = memory_of<StagedTileMemory>(workspace);
    workspace.packed_job = 0;
    memset(memory.totals, 0, sizeof memory.totals[0] * strips * padded_rows);

    for (int segment = 0; segment < job.inputs / segment_width; ++segment) {
        for (int row = 0; row < padded_rows; ++row)
            stage_input(job, weights.staging(), smaller(rows.begin + row, rows.end - 1), segment, memory.inputs[row]);
        for (int strip = 0; strip < strips; ++strip) {
            const int first = outputs.begin + strip * tile_outputs;
            for (int vector = 0; vector < tile_vectors; ++vector) {
                const int output = first + vector * lanes;
                weights.unpack(output < outputs.end ? output : first, segment, memory.weights[vector]);
            }
            const bool last = strip + 1 == strips;
            for (int next = 0; next < tile_outputs; ++next)
                prefetch(weights.at((last ? outputs.begin : first + tile_outputs) + next, segment + int(last)),
                         weights.segment_bytes() + cache_line - 1);
            for (int row = 0; row < padded_rows; row += tile_rows)
                add(memory.weights, memory.inputs + row, &memory.totals[strip * padded_rows + row][0]);
        }
    }
    store_tiles(job, rows, outputs, memory.totals);
}

}  // namespace

void multiply_staged(const ProductJob& job, Range rows, Range outputs, Workspace& workspace) {
    if (job.rows <= max_gemv_rows) {
        stream_staged(job, outputs, workspace);
    } else {
        tile_staged(job, rows, outputs, workspace);
    }
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET

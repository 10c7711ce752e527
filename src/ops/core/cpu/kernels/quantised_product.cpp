// out = weights · input for quantised weights: 0 plus the value of each segment, ascending (see quantised_sums.h).
// A strip is 16 adjacent weight rows. A GEMV passes the strips from memory through registers once, in address order, so
// memory limits its speed. A GEMM unpacks one segment of a few strips into the first-level cache and multiplies it by
// every row of the task, while the running sums wait in the second level. The integer multipliers limit its speed.
#include "ops/core/cpu/kernels/byte_tile.h"
#include "ops/core/cpu/kernels/entries.h"
#include "ops/core/cpu/kernels/interleaved_row.h"
#include "ops/core/cpu/kernels/output_tile.h"
#include "ops/core/cpu/kernels/quantised_sums.h"
#include "ops/core/cpu/kernels/staged.h"
#ifdef TANDEM_KERNELS_AVX512
#include "ops/core/cpu/kernels/iq2_row.h"
#endif
#ifdef TANDEM_KERNELS_AVX2
#include "ops/core/cpu/kernels/q8_tile_avx2.h"
#endif
#ifdef TANDEM_KERNELS_I8MM
#include "ops/core/cpu/kernels/tile_i8mm.h"
#endif
#ifdef TANDEM_KERNELS_X86
#include "ops/core/cpu/kernels/q8_row.h"
#endif
#if defined(TANDEM_KERNELS_AVX2) || defined(TANDEM_KERNELS_AVX_VNNI)
#include "ops/core/cpu/kernels/grid_row.h"
#endif

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

// Finds the blocks of a job's weights.
template <class U>
class Weights {
public:
    explicit Weights(const ProductJob& job)
        : first_(reinterpret_cast<const uint8_t*>(job.weights)),
          row_bytes_(job.inputs / segment_width * U::segment_bytes),
          outputs_(job.outputs) {}

    [[nodiscard]] size_t row_bytes() const { return row_bytes_; }

    // In the interleaved layout an output has no bytes of its own, so this gives its sixteenth of the strip's segment.
    [[nodiscard]] const uint8_t* at(int output, int segment) const {
        if constexpr (!U::interleaved) return first_ + output * row_bytes_ + segment * U::segment_bytes;
        return first_ + (output - output % lanes) * row_bytes_ + (segment * lanes + output % lanes) * U::segment_bytes;
    }

    // The last rows of a matrix in the file's layout are copied, so that nothing beyond it is read.
    Blocks blocks(int output, int segment) {
        if (U::interleaved || output + lanes <= outputs_) return {at(output, segment), row_bytes_};
        memset(padded_, 0, sizeof padded_);
        for (int row = output; row < outputs_; ++row) memcpy(padded_[row - output], at(row, segment), U::segment_bytes);
        return {reinterpret_cast<const uint8_t*>(padded_), U::segment_bytes};
    }

private:
    const uint8_t* first_;
    size_t row_bytes_;
    int outputs_;
    uint8_t padded_[lanes][U::segment_bytes];
};

struct StreamMemory {
    InputSegment inputs[max_product_inputs / segment_width * max_gemv_rows];  // [segments][rows]
};

// Multiplies the codes by the first row as they are unpacked, and each finished group by the other rows.
template <class U, int MaxRows>
struct StreamSink {
    static constexpr size_t group_bytes = lanes * U::segment_bytes / U::groups;

    const InputSegment* inputs;
    int rows;
    Words* running;  // [rows]
    ReadPattern read_pattern;
    const uint8_t *ahead, *other_ahead;
    Words first_sum, codes[U::group_words];

    TANDEM_PORTABLE void take(int g, int i, const Words& word) {
        first_sum = add_word<U>(i == 0 ? start_group<U>(inputs[0], g) : first_sum, word, inputs[0], g, i);
        if constexpr (MaxRows > 1) codes[i] = word;
    }

    TANDEM_PORTABLE void finish(int g, const Words& scale) {
        if (read_pattern == ReadPattern::OneStream) {
            // The interleaved layout is read in address order, so one line is enough to lead the hardware prefetcher.
            prefetch(ahead, U::interleaved ? cache_line : group_bytes);
        } else {
            prefetch<U::interleaved ? CacheLevel::Second : CacheLevel::First>(ahead, group_bytes);
        }
        // In the file's layout, the two halves of a strip are prefetched alternately.
        const uint8_t* next = ahead + group_bytes;
        ahead = U::interleaved ? next : other_ahead;
        other_ahead = next;
        running[0] = finish_group<U>(running[0], first_sum, scale, inputs[0], g);
        if constexpr (MaxRows > 1) {
#pragma GCC unroll 1
            for (int row = 1; row < rows; ++row) {
                Words sum = start_group<U>(inputs[row], g);
#pragma GCC unroll 8
                for (int i = 0; i < U::group_words; ++i) sum = add_word<U>(sum, codes[i], inputs[row], g, i);
                running[row] = finish_group<U>(running[row], sum, scale, inputs[row], g);
            }
        }
    }
};

template <class U, int MaxRows>
[[gnu::noinline]] void stream(const ProductJob& job, Range outputs, const InputSegment* inputs) {
    const int rows = MaxRows == 1 ? 1 : job.rows, segments = job.inputs / segment_width;
    const U unpacker;
    Weights<U> weights(job);
    // The file's layout is read 16 rows at a time, which no hardware prefetcher follows, so whole strips are
    // prefetched.
    const size_t strip_bytes = lanes * weights.row_bytes();
    const size_t lead = U::interleaved ? sizeof(InterleavedSegment) : job.prefetch_distance(strip_bytes);
    Floats totals[MaxRows];
    Words running[MaxRows];
    for (int row = 0; row < MaxRows; ++row) {
        totals[row] = {};
        running[row] = {};
    }
    StreamSink<U, MaxRows> sink{inputs, rows, running, job.read_pattern, {}, {}, {}, {}};
    for (int output = outputs.begin; output < outputs.end; output += lanes) {
        sink.ahead = weights.at(output, 0) + lead;
        sink.other_ahead = sink.ahead + strip_bytes / 2;
        for (int segment = 0; segment < segments; ++segment) {
            sink.inputs = inputs + ptrdiff_t(segment) * rows;
            SegmentScales scales;
            unpacker.unpack(weights.blocks(output, segment), scales, sink);
#pragma GCC unroll 1
            for (int row = 0; row < rows; ++row) {
                totals[row] = totals[row] + segment_value<U>(running[row], scales, sink.inputs[row]);
                running[row] = {};
            }
        }
#pragma GCC unroll 1
        for (int row = 0; row < rows; ++row) {
            store_outputs(job.out_row(row) + output, totals[row], outputs.end - output);
            totals[row] = {};
        }
    }
}

template <class U>
void multiply_streaming(const ProductJob& job, Range outputs, Workspace& workspace) {
    const bool packed = workspace.packed_job == job.serial;
    workspace.packed_job = job.serial;
#ifdef TANDEM_KERNELS_X86
    if (std::is_same_v<U, Unpacker<quant::Q8_0>> && job.rows == 1) {
        auto& memory = memory_of<Q8Row::Memory>(workspace);
        for (int segment = 0; segment < job.inputs / segment_width && !packed; ++segment)
            pack_input<U>(job, 0, segment, memory.inputs[segment]);
        return Q8Row::multiply(job, outputs, memory);
    }
#endif
    // No earlier task has prefetched the start of a thread's range.
    if (const Weights<U> weights(job); !U::interleaved) {
        if (weights.at(outputs.begin, 0) != workspace.prefetched)
            prefetch(weights.at(outputs.begin, 0), job.prefetch_distance(lanes * weights.row_bytes()));
        workspace.prefetched = weights.at(outputs.end, 0);
    }
#ifdef TANDEM_KERNELS_AVX512
    if (std::is_same_v<typename U::Type, quant::IQ2_XXS> && Iq2Row::takes(job)) {
        auto* pairs = memory_of<Iq2Row::InputPair[max_product_inputs / segment_width / 2]>(workspace);
        if (!packed) Iq2Row::pack(job, pairs);
        return Iq2Row::multiply(job, outputs, pairs);
    }
#endif
    InputSegment* inputs = memory_of<StreamMemory>(workspace).inputs;
    for (int row = 0; row < job.rows && !packed; ++row)
        for (int segment = 0; segment < job.inputs / segment_width; ++segment)
            pack_input<U>(job, row, segment, inputs[segment * job.rows + row]);
    if (U::interleaved && job.rows == 1 && job.read_pattern == ReadPattern::SeveralStreams &&
        job.inputs % (segments_abreast * segment_width) == 0) {
        stream_interleaved_row(job, outputs, inputs);
    } else if (job.rows == 1) {
        stream<U, 1>(job, outputs, inputs);
    } else {
        stream<U, max_gemv_rows>(job, outputs, inputs);
    }
}

#ifdef TANDEM_KERNELS_AVX2
template <class U>
using TileFor = std::conditional_t<U::signed_codes, WinogradTile<U>, ByteTile<U>>;
#elif defined(TANDEM_KERNELS_I8MM)
template <class U>
using TileFor = MatrixTile<U>;
#else
template <class U>
using TileFor = ByteTile<U>;
#endif

template <class U>
struct TileMemory {
    TileFor<U> weights;
    typename TileFor<U>::Input inputs[max_tile_rows];
    TileTotals totals;
};

template <class U>
void pack_rows(const ProductJob& job, Range rows, int segment, typename TileFor<U>::Input* inputs) {
    constexpr int lead = 8;
    for (int row = rows.begin; row < rows.end; ++row) {
        const size_t ahead = job.input_offset(smaller(row + lead, rows.end - 1)) + size_t(segment) * segment_width;
        prefetch(rounded_input<U>(job).codes + ahead, segment_width);
        TileFor<U>::pack(job, row, segment, inputs[row - rows.begin]);
    }
}

template <class U>
void multiply_tiled(const ProductJob& job, Range rows, Range outputs, Workspace& workspace) {
    auto& memory = memory_of<TileMemory<U>>(workspace);
    workspace.packed_job = 0;
    const int padded_rows = round_up(rows.size(), tile_rows), strips = divide_up(outputs.size(), tile_outputs);
    const int segments = job.inputs / segment_width;
    // Each tile of input rows prefetches this many of the next tile's weight rows.
    const int prefetches = divide_up(tile_outputs, padded_rows / tile_rows);
    const U unpacker;
    Weights<U> weights(job);
    memset(memory.inputs + rows.size(), 0, (padded_rows - rows.size()) * sizeof memory.inputs[0]);
    memset(memory.totals, 0, sizeof memory.totals[0] * strips * padded_rows);

    for (int segment = 0; segment < segments; ++segment) {
        pack_rows<U>(job, rows, segment, memory.inputs);
        for (int strip = 0; strip < strips; ++strip) {
            const int first = outputs.begin + strip * tile_outputs;
            for (int vector = 0; vector < tile_vectors; ++vector) {
                const int output = first + vector * lanes < outputs.end ? first + vector * lanes : first;
                memory.weights.unpack(unpacker, weights.blocks(output, segment), vector);
            }
            const bool last = strip + 1 == strips;
            const int next_first = last ? outputs.begin : first + tile_outputs, next_segment = segment + int(last);
            for (int row = 0, prefetched = 0; row < padded_rows; row += tile_rows) {
                for (const int end = smaller(prefetched + prefetches, tile_outputs); prefetched < end; ++prefetched)
                    prefetch(weights.at(next_first + prefetched, next_segment), U::segment_bytes + cache_line - 1);
                memory.weights.add(memory.inputs + row, memory.totals + strip * padded_rows + row);
            }
        }
    }

    store_tiles(job, rows, outputs, memory.totals);
}

template <class U>
void multiply(const ProductJob& job, Range rows, Range outputs, Workspace& workspace) {
    if (job.rows <= max_gemv_rows) {
        multiply_streaming<U>(job, outputs, workspace);
    } else {
        multiply_tiled<U>(job, rows, outputs, workspace);
    }
}

}  // namespace

void multiply_quantised(const ProductJob& job, Range rows, Range outputs, Workspace& workspace) {
    if (job.interleaved) {
        multiply<InterleavedUnpacker>(job, rows, outputs, workspace);
        return;
    }
#if defined(TANDEM_KERNELS_AVX2) || defined(TANDEM_KERNELS_AVX_VNNI)
    const auto by_rows = [&]<class T>(T) { GridRow::multiply<T>(job, outputs, workspace); };
    if (job.rows == 1 && quant::with_type_among(GridRow::types, job.type, by_rows)) return;
#endif
    constexpr quant::TypeList<quant::Q8_0, quant::Q2_K, quant::Q3_K, quant::Q4_K, quant::Q5_K, quant::IQ2_XXS>
        on_any_processor;
#ifdef TANDEM_KERNELS_AVX512
    constexpr auto unpacked_in_registers = on_any_processor + OtherGridTypes{};
#else
    constexpr auto unpacked_in_registers = on_any_processor;
#endif
    const auto in_registers = [&]<class T>(T) { multiply<Unpacker<T>>(job, rows, outputs, workspace); };
    if (!quant::with_type_among(unpacked_in_registers, job.type, in_registers))
        multiply_staged(job, rows, outputs, workspace);
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET

#include "ops/core/cpu/kernels/rowwise.h"

#include "ops/core/cpu/kernels/entries.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {
namespace {

template <int Block>
void round_to_int8(const float* __restrict values, size_t count, const Int8Rows& rows, size_t first) {
    int8_t* __restrict codes = rows.codes + first;
    for (size_t at = 0; at < count; at += Block) {
        const Int8Rounding rounding(largest_magnitude<Block>(values + at));
        rows.scales[(first + at) / Block] = rounding.scale;
#pragma GCC unroll 1
        for (size_t i = 0; i < Block; ++i) codes[at + i] = int8_t(rounding.code(values[at + i]));
    }
}

void store_code_sums(const int8_t* codes, size_t count, int16_t* sums) {
    for (size_t at = 0; at < count; at += segment_width) {
        int32_t wide[lanes];
        store(wide, sums_of_sixteen(reinterpret_cast<const uint8_t*>(codes + at)));
        for (size_t i = 0; i < lanes; ++i) sums[at / 16 + i] = int16_t(wide[i]);
    }
}

}  // namespace

float sum_of_squares(const float* values, int count) {
    Floats sums[4] = {};
    for (const float* end = values + count; values < end;) {
#pragma GCC unroll 4
        for (Floats& sum : sums) {
            const Floats x = load_floats(values);
            sum = fma(x, x, sum);
            values += lanes;
        }
    }
    return folded((sums[0] + sums[2]) + (sums[1] + sums[3]));
}

void normalise(const float* values, int count, const float* weight, float epsilon, float* out) {
    const Floats factor = all_floats(inverse_rms(sum_of_squares(values, count), count, epsilon));
    for (int at = 0; at < count; at += lanes) {
        const Floats scaled = load_floats(values + at) * factor;
        store(out + at, weight != nullptr ? scaled * load_floats(weight + at) : scaled);
    }
}

void write_activations(const float* values, const Activations& out, int row, Range columns) {
    const size_t first = size_t(row) * out.width + columns.begin, count = columns.size();
    if (out.by_32.codes != nullptr) round_to_int8<32>(values, count, out.by_32, first);
    if (out.by_256.codes != nullptr) {
        round_to_int8<segment_width>(values, count, out.by_256, first);
        store_code_sums(out.by_256.codes + first, count, out.by_256.sums + first / 16);
    }
    if (out.half_values != nullptr)
        for (size_t i = 0; i < count; ++i) out.half_values[first + i] = quant::float_to_half(values[i]);
    if (out.bfloat_values != nullptr) {
        for (size_t i = 0; i < count; ++i) {
            const uint32_t bits = bits_of(values[i]);
            out.bfloat_values[first + i] = uint16_t((bits + 0x7fffU + ((bits >> 16) & 1)) >> 16);
        }
    }
    if (out.values != nullptr) memmove(out.values + first, values, count * sizeof(float));
}

void quantise(const Quantise& op, int row, Workspace& workspace) {
    const float* values = op.input.data + size_t(row) * op.input.stride;
    if (op.norm_weight != nullptr) {
        auto* normalised = reinterpret_cast<float*>(workspace.bytes);
        normalise(values, op.out.width, op.norm_weight, op.epsilon, normalised);
        values = normalised;
    }
    write_activations(values, op.out, row, {0, op.out.width});
}

void add_norm(const AddNorm& op, int row, Workspace& workspace) {
    const int width = op.out.width;
    float* residual = op.residual + size_t(row) * width;
    if (const SublayerOutput finished = op.finished; finished.exists()) {
        const Floats scale = all_floats(op.scale);
        for (int at = 0; at < width; at += lanes)
            store(residual + at,
                  fma(scale, load_sublayer_output(finished, width, row, at), load_floats(residual + at)));
    }
    auto* normalised = reinterpret_cast<float*>(workspace.bytes);
    normalise(residual, width, op.norm, op.epsilon, normalised);
    write_activations(normalised, op.out, row, {0, width});
}

void activate(const Activate& op, int row, Range columns) {
    const float* gate = op.gate.data + size_t(row) * op.gate.stride;
    const float* up = op.up.data + size_t(row) * op.up.stride;
    const float clamp = op.clamp;
    for (int first = columns.begin; first < columns.end; first += segment_width) {
        alignas(cache_line) float values[segment_width];
        for (int i = 0; i < segment_width; ++i) values[i] = swiglu(gate[first + i], up[first + i], clamp);
        write_activations(values, op.out, row, {first, first + segment_width});
    }
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET

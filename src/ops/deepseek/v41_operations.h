// The operations that only DeepSeek V4.1 uses, in the notation of operations.h.
#pragma once

#include "ops/deepseek/operations.h"
#include "ops/numerics.h"

namespace tandem::ops::deepseek {

// A row's coefficients of one sublayer: pre, post, and then C after Sinkhorn.
constexpr int coefficient_count = stream_count + mixing_width;

// Makes the coefficients of the sublayer that the streams are entering. The sublayer's input does not depend on them,
// so this can run beside its matrix products.
struct WeighStreams {
    static constexpr std::string_view name = "weigh_streams";

    int rows, width;
    const float* streams;  // [rows][4][width]
    MixWeights weights;    // its norm is not used
    float norm_epsilon, mix_epsilon;
    int sinkhorn_rounds;
    float* coefficients;  // [rows][coefficient_count]

    [[nodiscard]] uint64_t bytes_read() const { return sizeof(float) * coefficient_count * stream_count * width; }
};

// Ends a sublayer with its own coefficients: X_j ← post_j · y + Σ_i C[i][j] · X_i, unless `finished` is empty. Then the
// next sublayer's input is N(Σ_i pre_i · X_i; norm).
struct MergeStreams {
    static constexpr std::string_view name = "merge_streams";

    int rows;
    float* streams;
    const float* coefficients;  // null before the first sublayer, where pre is (1, 0, 0, 0)
    SublayerOutput finished;
    const float* norm;
    float epsilon;
    Activations out;
    Taps taps{};
};

// A row that closes a group pools it by a softmax for each channel. With latent = N(pooled; norm), it stores
// nv4(rope(latent, the group's first position)). Any other row has a latent of zeros.
struct PoolRows {
    static constexpr std::string_view name = "pool_rows";

    Rows rows;
    RingBuffer projections;  // an entry is 512 values and, at ratio 2, 512 scores, as floats
    const float* norm;
    const uint64_t* frequencies;
    float epsilon;
    Compressed out;  // at ratio 1 or 2
    Activations latent;

    // One channel of a pair.
    TANDEM_PORTABLE static float pooled(float older, float older_score, float own, float own_score) {
        return fmaf(sigmoid(own_score - older_score), own, sigmoid(older_score - own_score) * older);
    }
};

// A row that closes a group stores fp4(rope(N(projected; norm), the group's first position)).
struct StoreIndexKeys {
    static constexpr std::string_view name = "store_index_keys";

    Rows rows;
    FloatRows projected;
    const float* norm;
    const uint64_t* frequencies;
    float epsilon;
    Compressed out;
};

// With a = Σ N(X_i) ⊙ N(key_i) ⊙ gate_i / sqrt(width), where the norms have no weights:
// X_i ← X_i + sigmoid(sign(a) · sqrt(max(|a|, 1e-6))) · value
struct AddEngram {
    static constexpr std::string_view name = "add_engram";

    int rows, width;
    float* streams;
    FloatRows projected;  // four keys and then the value, each `width` wide
    const float* gate;    // [4][width]
    float epsilon;

    // The weight of the value, from the sums of x², key² and x · key · gate.
    TANDEM_PORTABLE float weight(float stream_squares, float key_squares, float products) const {
        const float alpha = products * inverse_rms(stream_squares, width, epsilon) *
                            inverse_rms(key_squares, width, epsilon) / sqrtf(float(width));
        return sigmoid(copysignf(sqrtf(fmaxf(fabsf(alpha), 1e-6F)), alpha));
    }
};

}  // namespace tandem::ops::deepseek

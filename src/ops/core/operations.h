// The operations that every model uses. N(x; w) is the RMS norm with weight w.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include "ops/activations.h"
#include "ops/core/sampling.h"
#include "ops/dependency.h"
#include "ops/rows.h"

namespace tandem::ops {

// Writes each row's token embedding, times `scale`, `copies` times in a row.
struct Embed {
    static constexpr std::string_view name = "embed";

    Rows rows;
    Matrix table;
    float* out;  // [rows][copies][width]
    int copies = 1;
    float scale = 1;
    bool stores_token = true;  // writes the token's id to its page. A drafter's rows have no page

    [[nodiscard]] uint64_t bytes_read() const { return rows.count * gguf::row_bytes(table.type, table.inputs); }
};

// y = (Σ_route weight · route, in route order) + dense. Either part may be absent, and before the first sublayer both.
struct SublayerOutput {
    const float* dense = nullptr;          // [rows][width]
    const float* routes = nullptr;         // [rows][routes_per_row][width]
    const float* route_weights = nullptr;  // [rows][routes_per_row]
    int routes_per_row = 0;

    TANDEM_PORTABLE bool exists() const { return dense != nullptr || routes_per_row > 0; }
};

// Adds a finished sublayer to the residual stream, and makes the next sublayer's input:
// residual = fma(scale, y, residual), unless `finished` is empty, and then out = N(residual; norm).
struct AddNorm {
    static constexpr std::string_view name = "add_norm";

    int rows;
    float* residual;  // [rows][out.width]
    SublayerOutput finished;
    float scale;
    const float* norm;
    float epsilon;
    Activations out;
};

// out = N(input; weight), or the input itself where there is no weight.
struct Quantise {
    static constexpr std::string_view name = "quantise";

    int rows;
    FloatRows input;
    const float* norm_weight;
    float epsilon;
    Activations out;
};

// out = matrix · input. With G groups the input is G times as wide, and the g-th part of the matrix's rows reads
// the g-th part of it.
struct Product {
    Matrix matrix;
    FloatRows out;
    int groups = 1;
};

constexpr int max_products = 8;

struct Multiply {
    static constexpr std::string_view name = "multiply";

    int rows;
    Activations input;
    std::span<const Product> products;  // on the host
    bool approximate = false;           // allows the fastest arithmetic, whose bytes may depend on the number of rows
    Dependency after{};
    // Unless its width is 0, this also gets the first product's result, as from a Quantise without a norm.
    Activations rounded{};

    [[nodiscard]] Quantise rounding() const { return {rows, products.front().out, nullptr, 0, rounded}; }
    // Only the first matrix is the same in every layer.
    [[nodiscard]] const char* label() const { return products.front().matrix.role; }
    [[nodiscard]] uint64_t bytes_read() const {
        uint64_t bytes = 0;
        for (const Product& product : products) bytes += product.matrix.file_bytes();
        return bytes;
    }
};

// In place of an expert: the route is another owner's. Its output is neither read nor written.
constexpr int32_t no_expert = -1;

// How a router's logits become choices and weights.
enum class Scoring {
    // affinity = sqrt(softplus(logit)). The choice is the token's row of `table`, or else the best of affinity + bias.
    // weight = scale · affinity / (normalise ? max(Σ chosen affinities, least_total) : 1)
    SqrtSoftplus,
    // The choice is the best logits, and weight = scale · softmax(chosen logits). There is no table and no bias, and
    // `normalise` has no effect.
    Softmax,
};

// Chooses each row's experts and weighs them. The best come first, and ties go to the lower index.
struct Route {
    static constexpr std::string_view name = "route";

    Rows rows;
    FloatRows logits;
    int experts, used;
    const int32_t* table;  // [vocabulary][used], or null. A row may name an expert twice
    const float* bias;
    float scale;
    bool normalise;
    int32_t* chosen;  // [rows][used]
    float* weights;   // [rows][used]
    Scoring scoring = Scoring::SqrtSoftplus;
    const int32_t* live_rows = nullptr;  // the rows from this count on are padding, and choose no_expert
    float least_total = 0x1p-14F;

    TANDEM_PORTABLE bool pads(int row) const { return live_rows != nullptr && row >= *live_rows; }
};

// out = swiglu(gate, up, clamp)
struct Activate {
    static constexpr std::string_view name = "activate";

    int rows;
    FloatRows gate, up;
    float clamp;
    Activations out;
};

// One vector for each route, without its weight: down · swiglu(gate · input, up · input, clamp).
struct RunExperts {
    static constexpr std::string_view name = "run_experts";

    int rows;
    Activations input;
    const int32_t* chosen;  // [rows][used]; may hold no_expert
    int used;
    Matrix gate, up, down;
    float clamp;
    float* out;          // [rows][used][width]
    Dependency after{};  // only Multiply and Activate may have run since this point
    // An independent product that is also run, if there is one. A GPU fits it between the experts' own.
    const Multiply* beside = nullptr;

    // An expert counts once for each route, up to all experts.
    [[nodiscard]] uint64_t bytes_read() const {
        return std::min(rows * used, gate.count) * (gate.file_bytes() + up.file_bytes() + down.file_bytes()) +
               (beside != nullptr ? beside->bytes_read() : 0);
    }
};

// Samples the token that follows each of at most `max_decode_rows` rows. The logits are left as they are.
struct Sample {
    static constexpr std::string_view name = "sample";

    Rows rows;
    FloatRows logits;
    int vocabulary;
    const RowSampling* sampling;  // [rows]
    int32_t* tokens;              // [rows]
    FloatRows added{};            // to the logits, before all else; may be absent

    [[nodiscard]] uint64_t bytes_read() const { return sizeof(float) * rows.count * vocabulary; }
};

constexpr int max_best_logits = 20;

// What the log-probabilities of one row need. Its logits have passed through finite_logit.
struct RowScores {
    static constexpr float unit_mass = 0x1p40F;

    uint64_t mass;  // Σ trunc(unit_mass · exponential(logit − the largest)). An integer sum has no order
    float logit;    // of the row's token
    int32_t best_tokens[max_best_logits];  // by falling logit, with ties to the lower id
    float best_logits[max_best_logits];

    TANDEM_PORTABLE static uint64_t mass_of(float logit, float largest) {
        return uint64_t(exponential(logit - largest) * unit_mass);
    }
};

// Reduces each row of logits to its softmax's denominator, the logit of one token, and the `best` largest logits.
struct Score {
    static constexpr std::string_view name = "score";

    int rows;
    FloatRows logits;
    int vocabulary;
    const int32_t* tokens;  // [rows]
    int best;               // at least 1
    RowScores* out;         // [rows]

    [[nodiscard]] uint64_t bytes_read() const { return sizeof(float) * rows * vocabulary; }
};

// out = the table's rows of the tokens that an earlier operation sampled.
struct LookUp {
    static constexpr std::string_view name = "look_up";

    int rows;
    Matrix table;
    const int32_t* tokens;  // [rows]; null takes the table's first rows in order
    FloatRows out;

    TANDEM_PORTABLE int row_of(int index) const { return tokens != nullptr ? tokens[index] : index; }
};

}  // namespace tandem::ops

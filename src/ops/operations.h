// The operations of the forward pass. `reference/` defines what each computes; docs/arithmetic.md fixes how the fast
// back ends round. No operation's result for a row depends on the other rows of its step.
//
// Pointers are in the back end's memory, and arrays without a stride are dense. N(x; w) is the RMS norm with weight w,
// and rope(x, p) turns the last 64 values of x by the 32 `frequencies` (see Rotation).
#pragma once

#include <span>

#include "ops/activations.h"
#include "ops/core/sampling.h"
#include "ops/exchange/operations.h"
#include "ops/rows.h"

namespace tandem::ops {

// A point between two operations. One that names it as `after` needs only those before it, and those in between do not
// touch what it writes, so a back end may run it beside them.
struct Dependency {
    uint64_t index = UINT64_MAX;  // by default, the call itself
};

// Starts all four streams from the token's row of the table, and records the token in its page.
struct Embed {
    Rows rows;
    Matrix table;
    float* streams;       // [rows][4][width]
    bool records = true;  // a drafter's rows have no page
};

// y = (Σ_route weight · route, in route order) + dense. Either part may be absent, and before the first sublayer both.
struct SublayerOutput {
    const float* dense = nullptr;          // [rows][width]
    const float* routes = nullptr;         // [rows][routes_per_row][width]
    const float* route_weights = nullptr;  // [rows][routes_per_row]
    int routes_per_row = 0;

    TANDEM_PORTABLE bool exists() const { return dense != nullptr || routes_per_row > 0; }
};

struct MixWeights {
    const float* projection;  // [outputs][4 · width]
    const float* base;        // [outputs]
    const float* scale;       // [3], or [1] with 4 outputs
    const float* norm;        // [width]
    int outputs;              // 24; or 4 before the output head, which needs no `mixing`
};

constexpr int mixing_width = stream_count + stream_count * stream_count;

// The hyper-connection between two sublayers. First X_j ← post_j · y + Σ_i C[i][j] · X_i, by the stored `mixing`.
// Then, from the new streams, the next sublayer's `mixing` and its input N(Σ_i pre_i · X_i; norm).
struct MixStreams {
    int rows;
    float* streams;  // [rows][4][width]
    float* mixing;   // [rows][mixing_width]: post, then C after Sinkhorn
    SublayerOutput finished;
    MixWeights weights;
    float norm_epsilon, mix_epsilon;
    int sinkhorn_rounds;
    Activations out;
    // For a drafter, if not null: the mean of the new streams, and the input before its norm.
    FloatRows mean{}, collapsed{};
    const int32_t* mean_rows = nullptr;  // [rows]: where each row's mean goes, or -1. Null is the row's own

    TANDEM_PORTABLE float* mean_of(int row) const {
        const int place = mean_rows != nullptr ? mean_rows[row] : row;
        return mean.data != nullptr && place >= 0 ? mean.data + size_t(place) * mean.stride : nullptr;
    }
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
    int rows;
    Activations input;
    std::span<const Product> products;  // on the host
    bool approximate = false;           // allows the fastest arithmetic, whose bytes may depend on the number of rows
    Dependency after{};
};

// out = N(input; weight), or the input itself where there is no weight.
struct Quantise {
    int rows;
    FloatRows input;
    const float* norm_weight;
    float epsilon;
    Activations out;
};

// A row that closes a group pools the group by a softmax for each channel, and stores rope(N(pooled; norm), the
// group's first position). With m the pooled width, a position has c = m channels, or 2m at ratio 4: there the first
// half serves the next group and the second half its own.
struct Compressor {
    RingBuffer projections;      // an entry is c values, then c scores, as floats
    const float* position_bias;  // [ratio][c], added to the scores
    const float* norm;           // [m]
    Compressed out;              // ratio 0 where the layer has no such compressor
};

// Writes each row's key, fp8(rope(N(projected; norm), position)), to window.fresh, and the compressed rows that the
// step completes to the pages.
struct StoreKeys {
    Rows rows;
    FloatRows projected;
    const float* norm;
    RingBuffer window;
    Compressor attention;  // m = 512, rounded to FP8
    Compressor indexer;    // m = 128, Hadamard transform, rounded to FP4
    const uint64_t* frequencies;
    float epsilon;
};

// score_n = Σ_h weight_h / sqrt(heads · 128) · max(0, fp4(hadamard(rope(query_h, position))) · key_n)
// Lists the min(top_k, visible) best keys in ascending order. Ties go to the lower index.
struct SelectKeys {
    Rows rows;
    FloatRows queries;  // heads · 128 wide
    FloatRows head_weights;
    int heads;
    Compressed keys;
    const uint64_t* frequencies;
    int top_k;
    int32_t* selected;  // [rows][top_k]
};

// Each head's rope(N(query), position) attends, with a sink, to the window and then the compressed rows. A row is
// both key and value. The result is turned back by the position.
struct Attend {
    Rows rows;
    FloatRows queries;  // heads · 512 wide
    int heads;
    const float* sinks;
    RingBuffer window;
    int window_length;
    Compressed compressed;
    const int32_t* selected;  // as SelectKeys left it; null attends to every visible row
    int top_k;
    const uint64_t* frequencies;
    float epsilon;
    Activations out;
    bool sees_run = false;  // as a drafter's rows do: each has the window before its run, and all of the run

    TANDEM_PORTABLE int window_end(const Row& row) const { return sees_run ? row.run_end : row.position + 1; }
    TANDEM_PORTABLE int window_count(const Row& row) const {
        const int most = window_length + (sees_run ? row.run_end - row.run_begin : 0);
        return window_end(row) < most ? window_end(row) : most;
    }
};

// Copies the step's fresh entries into their rings, once nothing needs what they replace.
struct AppendKv {
    Rows rows;
    RingBuffer recent[3];  // those without slots are unused
};

// Chooses experts by the token's row of `table`, or else the best of affinity + bias, best first, ties to the lower.
// weight = scale · affinity / (normalise ? max(Σ chosen affinities, 2^-14) : 1)
struct Route {
    Rows rows;
    FloatRows logits;
    int experts, used;
    const int32_t* table;  // [vocabulary][used], or null. A row may name an expert twice
    const float* bias;
    float scale;
    bool normalise;
    int32_t* chosen;  // [rows][used]
    float* weights;   // [rows][used]
};

// out = swiglu(gate, up, clamp)
struct Activate {
    int rows;
    FloatRows gate, up;
    float clamp;
    Activations out;
};

// One vector for each route, without its weight: down · swiglu(gate · input, up · input, clamp).
struct RunExperts {
    int rows;
    Activations input;
    const int32_t* chosen;  // [rows][used]; may hold no_expert
    int used;
    Matrix gate, up, down;
    float clamp;
    float* out;          // [rows][used][width]
    Dependency after{};  // since which there have been only products
};

// Draws the token that follows each row, for at most `max_decode_rows`. The logits are left as they are.
struct Sample {
    Rows rows;
    FloatRows logits;
    int vocabulary;
    const RowSampling* sampling;   // [rows]
    int32_t* tokens;               // [rows]
    const float* added = nullptr;  // [vocabulary]: to the logits of every row
};

// Keeps the first row of a run, and each later one whose token is what was drawn before it. Then makes a drafter's
// rows: the token drawn after the last kept row, and masks.
struct Accept {
    Rows verified;
    const int32_t* drawn;  // [rows]
    int32_t mask_token;
    int block;
    Row* out;         // [block]
    int32_t* anchor;  // gets the first one's token

    TANDEM_PORTABLE void write(int index) const {
        int kept = 1;
        while (kept < verified.count && verified.at[kept].token == drawn[kept - 1]) ++kept;
        const Row& first = verified.at[0];
        const int begin = first.position + kept;
        out[index] = {
            index == 0 ? drawn[kept - 1] : mask_token, begin + index, begin, begin + block, first.rings, first.pages};
        if (index == 0) *anchor = drawn[kept - 1];
    }
};

// out = the table's row of a token that an earlier operation drew.
struct LookUp {
    Matrix table;
    const int32_t* token;
    float* out;
};

// Operations run in the order of their calls, perhaps later. Each refuses by name a shape that it does not support.
class Operations {
public:
    virtual ~Operations() = default;
    [[nodiscard]] virtual Dependency now() const { return {}; }

    virtual void embed(const Embed& op) = 0;
    virtual void mix_streams(const MixStreams& op) = 0;
    virtual void multiply(const Multiply& op) = 0;
    virtual void quantise(const Quantise& op) = 0;
    virtual void store_keys(const StoreKeys& op) = 0;
    virtual void select_keys(const SelectKeys& op) = 0;
    virtual void attend(const Attend& op) = 0;
    virtual void remember(const AppendKv& op) = 0;
    virtual void route(const Route& op) = 0;
    virtual void activate(const Activate& op) = 0;
    virtual void run_experts(const RunExperts& op) = 0;
    virtual void sample(const Sample& op) = 0;
    virtual void accept(const Accept& op) = 0;
    virtual void look_up(const LookUp& op) = 0;

    virtual void fork(const Dispatch& op) = 0;
    virtual void borrow(const FetchExperts& op) = 0;
    virtual void await(const Await& op) = 0;
    virtual void raise(const Raise& op) = 0;
    virtual void copy_rows(const CopyRows& op) = 0;
};

}  // namespace tandem::ops

// Each operation with seeded inputs of a given shape. The self-test, the tuner and the project's tests all run these.
#pragma once

#include "ops/deepseek/operations.h"
#include "ops/selftest/sequences.h"

namespace tandem::selftest {

// It can be set up on any back end.
struct Case {
    std::string description;
    int rows;
    std::function<Call(Stage&)> set_up;
};

// For float32 sums of some thousands of terms in another order, and the polynomials of numerics.h.
constexpr Tolerance float_noise{1e-5};

// The real model's sizes.
constexpr ops::Limits case_limits{
    .rows = 300,
    .context = 1 << 20,
    .width = 4096,
    .vocabulary = 129280,
    .experts = 256,
    .experts_used = 8,
    .expert_width = 2048,
    .approximate_weights = 1 << 22,
    .deepseek = ops::deepseek::Limits{.heads = 64, .window = 128, .index_heads = 64, .index_top_k = 512},
    .gqa = ops::gqa::Limits{.heads = 64, .kv_heads = 4, .head_width = 64}};

Case embed_case(TensorType type, int width, const Step& step);
Case look_up_case(TensorType type);

struct MixShape {
    int rows, width;
    int routes = 0;
    bool first = false;  // before the first sublayer
    int outputs = ops::deepseek::stream_count + ops::deepseek::mixing_width;
    int sinkhorn_rounds = 20;
    bool dense = true;
    bool for_drafter = false;
};
Case mix_case(const MixShape& shape);
Case operand_case(int rows, int width, bool normed);

// A key is wrong by a few binary16 steps of its tail at most, unless float noise flips an FP8 or FP4 rounding. One FP4
// step of the largest value in 128 is about a tenth of their norm.
constexpr Tolerance key_tolerance{.relative = 5e-4, .after_flip = 0.15};

struct StoreShape {
    int ratio;
    Step step;
};
Case store_case(const StoreShape& shape);

struct SelectShape {
    int heads, top_k;
    Step step;
    int distinct_keys = 0;  // 0 is all; a few make most scores tie
    float weight_scale = 1;
    int context = 0;
};
Case select_case(const SelectShape& shape);

struct AttendShape {
    int heads, window, ratio;
    Step step;
    int top_k = 0;  // 0 attends to every visible row
    int context = 0;
    bool sees_run = false;
};
Case attend_case(const AttendShape& shape);
// An error in a score is a relative error in its weight, and scores reach about 20. A GPU's binary16 query is off by up
// to 2^-11, so a head is off by up to 1%. A missing key moves a typical head by several times that.
constexpr Tolerance attend_tolerance(bool on_gpu) {
    return {on_gpu ? 20 * 0x1p-11 : 5 * float_noise.relative, ops::deepseek::head_width};
}

struct AddNormShape {
    int rows, width;
    int routes = 0;
    bool dense = true;
};
Case add_norm_case(const AddNormShape& shape);

struct RouteShape {
    int rows, experts, used;
    bool hashed = false;
    bool normalise = true;
    bool tied = false;
    float mean_logit = 0;
    ops::Scoring scoring = ops::Scoring::SqrtSoftplus;
};
Case route_case(const RouteShape& shape);

constexpr float low_clamp = 3;  // low enough that many gates and ups reach it
Case activate_case(int rows, int width);

struct SampleShape {
    int vocabulary, seed;
    Step step;
    std::function<float(Random&)> logit;
};
Case sample_case(const char* kind, const SampleShape& shape);

Case accept_case(int kept);
// It leaves a recording on the device, which must be forgotten before the next.
Case handover_case();
// Experts into the device's layout and back.
Case move_case(TensorType type);
// The same, fetched from pinned host memory.
Case borrow_case(TensorType type);

}  // namespace tandem::selftest

// The cases of DeepSeek's operations.
#pragma once

#include "ops/deepseek/operations.h"
#include "ops/selftest/conformance.h"

namespace tandem::selftest {

extern const Suite deepseek_suite;
// The sizes of V4 Flash.
constexpr ops::deepseek::Limits deepseek_case_limits{.heads = 64, .window = 128, .index_heads = 64, .index_top_k = 512};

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

// Takes a snapshot after each of these rows of the step.
Case snapshot_case(const Step& step, const std::vector<int>& rows);

// Has a run of six rows for each of these counts of rows that are kept.
Case accept_case(const std::vector<int>& kept);

}  // namespace tandem::selftest

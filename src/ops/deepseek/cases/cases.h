// The cases of DeepSeek's operations.
#pragma once

#include "ops/deepseek/v41_operations.h"
#include "ops/selftest/conformance.h"

namespace tandem::selftest {

using ops::deepseek::Version;

extern const Suite deepseek_suite, deepseek_v41_suite;
// The larger sizes of V4 and V4.1 Flash.
constexpr ops::deepseek::Limits deepseek_case_limits{
    .heads = 64, .window = 128, .index_heads = 64, .index_top_k = 512, .index_ratio = 1};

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
// These two ignore `outputs`, and the second all of a finished sublayer.
Case merge_case(const MixShape& shape);
Case weigh_case(const MixShape& shape);
Case engram_case(int rows, int width);

// A key is wrong by a few binary16 steps of its tail at most, unless float noise flips an FP8 or FP4 rounding. One FP4
// step of the largest value in 128 is about a tenth of their norm.
constexpr Tolerance key_tolerance{.relative = 5e-4, .after_flip = 0.15};

struct StoreShape {
    int ratio;
    Step step;
    Version version = Version::V4;
};
Case store_case(const StoreShape& shape);
// Runs pool_rows and store_index_keys.
Case pool_case(int ratio, const Step& step);

struct SelectShape {
    int heads, top_k;
    Step step;
    int distinct_keys = 0;  // 0 is all; a few make most scores tie
    float weight_scale = 1;
    int context = 0;
    int ratio = 4;             // V4.1 has 1 and 2
    int candidate_blocks = 0;  // of eight keys. With any, a first selection lists them and a second is limited by them
};
Case select_case(const SelectShape& shape);

struct AttendShape {
    int heads, window, ratio;
    Step step;
    int top_k = 0;  // 0 attends to every visible row
    int context = 0;
    bool sees_run = false;
    Version version = Version::V4;
};
Case attend_case(const AttendShape& shape);
// An error in a score is a relative error in its weight, and scores reach about 20. A GPU's binary16 query is off by up
// to 2^-11, so a head is off by up to 1%. A missing key moves a typical head by several times that.
constexpr Tolerance attend_tolerance(bool on_gpu) {
    return {on_gpu ? 20 * 0x1p-11 : 5 * float_noise.relative, ops::deepseek::head_width};
}

// V4.1 then rounds to FP8, whose steps of up to an eighth turn an error of e into about sqrt(e / 8).
constexpr Tolerance rounded_attend_tolerance(bool on_gpu) {
    return on_gpu ? Tolerance{0.035, ops::deepseek::head_width, 0.08}
                  : Tolerance{0.01, ops::deepseek::head_width, 0.08};
}

// Takes a snapshot after each of these rows of the step.
Case snapshot_case(const Step& step, const std::vector<int>& rows);

// Has a run of six rows for each of these counts of rows that are kept.
Case accept_case(const std::vector<int>& kept);

}  // namespace tandem::selftest

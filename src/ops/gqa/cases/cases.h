// The conformance cases of grouped-query attention.
#pragma once

#include "ops/selftest/conformance.h"

namespace tandem::selftest {

extern const Suite gqa_suite;
constexpr ops::gqa::Limits gqa_case_limits{.heads = 64, .kv_heads = 4, .head_width = 64};

Case gqa_append_case(int kv_heads, int head_width, const Step& step);
// Float noise in RoPE can move a key's value by one binary16 step. The case itself checks that values are exact.
constexpr Tolerance gqa_append_tolerance{0x1p-10};

struct GqaShape {
    int heads, kv_heads, head_width;
    Step step;
    int context = 0;   // the bound given to calls of several rows; 0 is a fairly close one
    float spread = 2;  // the standard deviation of the scores
    // The step is a captured graph that appends its own keys. The graph must be forgotten before the next case.
    bool in_graph = false;

    // An error in a score is a relative error in its weight, so the error grows with the scores. A GPU rounds queries
    // and weights to binary16. One missing key among 1,000 moves a typical head by several times the GPU's bound.
    [[nodiscard]] Tolerance tolerance(bool on_gpu) const {
        return {(on_gpu ? 0x1p-11 : float_noise.relative) * (2 + 2 * spread), size_t(head_width)};
    }
};
Case gqa_attend_case(const GqaShape& shape);

}  // namespace tandem::selftest

// The cases of every family.
#pragma once

#include "ops/core/cases/cases.h"
#include "ops/deepseek/cases/cases.h"
#include "ops/exchange/cases/cases.h"
#include "ops/gqa/cases/cases.h"

namespace tandem::selftest {

// These limits are large enough for every case.
constexpr ops::Limits case_limits{.rows = 300,
                                  .context = 1 << 20,
                                  .width = 5120,
                                  .vocabulary = case_vocabulary,
                                  .experts = 256,
                                  .experts_used = 8,
                                  .expert_width = 2048,
                                  .approximate_weights = case_approximate_weights,
                                  .deepseek = deepseek_case_limits,
                                  .gqa = gqa_case_limits};

}  // namespace tandem::selftest

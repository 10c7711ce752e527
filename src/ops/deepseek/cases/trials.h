// The tuner's trials, with the shapes of V4 Flash and synthetic weights.
#pragma once

#include "ops/selftest/trial.h"

namespace tandem::selftest {

// The weights of a trial exist only while it is visited.
void for_each_deepseek_trial(const std::function<void(const Trial&)>& visit);

}  // namespace tandem::selftest

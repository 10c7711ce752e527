// Models with the shapes and constants of Granite 3.1, and random weights.
#pragma once

#include "models/synthetic/synthetic.h"

namespace tandem::models::granitemoe {

// The first two are the published sizes. The others are for tests, with heads of 64 and of 128.
constexpr std::string_view synthetic_presets[] = {"granite", "granite-3b", "granite-tiny", "granite-tiny-128"};

// The matrices are Q8_0, unless `options.types` names one type as in all-q4_k.
gguf::Container make_synthetic_model(const SyntheticOptions& options);

}  // namespace tandem::models::granitemoe

// Synthetic models with V4.1's shapes, in mainline llama.cpp's dialect. Only v41-full has Engram tables of the real
// size.
#pragma once

#include "models/synthetic/synthetic.h"

namespace tandem::models::deepseek41 {

constexpr std::string_view synthetic_presets[] = {"v41-tiny", "v41-slice", "v41-full"};

gguf::Container make_synthetic_model(const SyntheticOptions& options);

}  // namespace tandem::models::deepseek41

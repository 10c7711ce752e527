// The ways in which converters have written V4.1. All name the architecture deepseek41.
#pragma once

#include "models/keys.h"

namespace tandem::models::deepseek41 {

constexpr std::string_view architecture_name = "deepseek41";

enum class Dialect { Mainline, Ds4 };

// Refuses the other dialects by name.
Dialect dialect_of(const gguf::Container& file);

// They answer to mainline llama.cpp's names in either dialect.
Keys keys_of(const gguf::Container& file, Dialect dialect);

}  // namespace tandem::models::deepseek41

// DeepSeek V4 Flash, for the registry.
#pragma once

#include "models/registry.h"

namespace tandem::models::deepseek4 {

Family family();

}  // namespace tandem::models::deepseek4

// DeepSeek V4.1 Flash, for the registry. It extends V4, whose folder has all that the two share.
#pragma once

#include "models/registry.h"

namespace tandem::models::deepseek41 {

Family family();

}  // namespace tandem::models::deepseek41

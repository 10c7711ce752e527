#pragma once

#include <cstdint>

namespace tandem::text {

using Token = int32_t;

}  // namespace tandem::text

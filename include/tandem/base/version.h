// What this program was built from.
#pragma once

#include "tandem/base/export.h"

namespace tandem {

struct BuildInfo {
    const char* version;   // "0.2.0"
    const char* commit;    // with "-dirty" if files were changed, or "unknown" outside a checkout
    const char* compiler;  // "GNU 12.2.0"
    const char* kind;      // "Release"
};

TANDEM_API const BuildInfo& build_info();

}  // namespace tandem

// IBM's Granite mixtures of experts, for the registry.
#pragma once

#include "models/registry.h"

namespace tandem::models::granitemoe {

Family family();

}  // namespace tandem::models::granitemoe

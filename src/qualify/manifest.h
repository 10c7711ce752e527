// What ran, on what, and from which files.
#pragma once

#include "qualify/evidence.h"
#include "qualify/qualify.h"

namespace tandem::qualify {

std::string utc_now();
// All that is known before a server starts.
Json begin_manifest(const engine::ModelFile& file, const Settings& settings);

}  // namespace tandem::qualify

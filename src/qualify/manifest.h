// The manifest records a run's build, host and input files.
#pragma once

#include "qualify/evidence.h"
#include "qualify/qualify.h"

namespace tandem::qualify {

std::string utc_now();
// Returns the part of the manifest that is known before a server starts.
Json begin_manifest(const engine::ModelFile& file, const Settings& settings);

}  // namespace tandem::qualify

// The warm start: a scheduler keeps the routes that it has counted in its cache folder, and the next start places the
// experts by them. The file is a hotness table, named by its version and its model. Only this folder includes it.
#pragma once

#include "engine/planner.h"

namespace tandem::engine {

struct Runtime;

// Gives nothing if there is no such file. A damaged one gets a note.
std::optional<experts::Hotness> read_saved_placement(const PlanInputs& inputs, const experts::Workload& workload,
                                                     std::vector<std::string>& notes);
// Does nothing with one owner, or before the first step.
void save_placement(Runtime& runtime, const std::filesystem::path& folder);

}  // namespace tandem::engine

// Loading a model, as every command shows it.
#pragma once

#include <string>

#include "engine/engine.h"

namespace tandem::cli {

// "cuda:0 (NVIDIA H200), context 16384, chunk 4096, exact prefill, 82.1 GiB planned".
std::string describe(const engine::Plan& plan);

// Logs the plan and its notes, and shows progress. Returns the seconds that it took. Bad input must have been refused
// by now, so that its one line stands alone.
double load(engine::Engine& engine);

}  // namespace tandem::cli

// Loading a model, as every command shows it.
#pragma once

#include <string>

#include "cli/commands.h"
#include "cli/files.h"
#include "tandem/engine/engine.h"

namespace tandem::cli {

// "cuda:0 (NVIDIA H200), context 16384, chunk 4096, exact prefill, 82.1 GiB planned".
std::string describe(const engine::Plan& plan);
std::string describe(const engine::ExpertPlan& experts);

// Logs the plan and its notes, and shows progress. Returns the seconds that it took. Bad input must have been refused
// by now, so that its one line stands alone.
double load(engine::Engine& engine);

// The file of --save-hotness. It is opened before loading, so that a bad path is refused at once.
class HotnessOutput {
public:
    HotnessOutput(const EngineArguments& arguments, const std::string& model);
    void finish(const engine::Engine& engine);

private:
    std::optional<OutputFile> file_;
};

}  // namespace tandem::cli

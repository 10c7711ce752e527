// Loads a model, with the log lines and the progress bar that all commands share.
#pragma once

#include <string>

#include "cli/commands.h"
#include "cli/files.h"
#include "tandem/engine/engine.h"

namespace tandem::cli {

// Returns, for example, "cuda:0 (NVIDIA H200), context 16384, chunk 4096, exact prefill, 82.1 GiB planned".
std::string describe(const engine::Plan& plan);
std::string describe(const engine::ExpertPlan& experts);

// Logs the plan and its notes, and shows progress. Returns the seconds that it took. Refuse bad input before calling
// this, so that the refusal is the only line in the log.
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

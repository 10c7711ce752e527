// Measures a real server, checks its answers, and writes the evidence. docs/qualification.md describes the files.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tandem/engine/model_file.h"

namespace tandem::qualify {

struct Settings {
    std::string model;
    std::filesystem::path out;
    std::filesystem::path program;                // the tandem whose `serve` is started
    std::vector<std::string> engine_options{};    // passed on to it as they were given
    std::vector<std::string> command_line{};      // recorded in the manifest
    std::vector<std::filesystem::path> inputs{};  // files to record besides the programs: models and tables
    bool hashes_large_files = false;

    // A setting that is absent or empty has a default that depends on the kind of run.
    bool sweep = false;
    std::vector<std::string> workloads{};
    std::vector<int> contexts{};
    std::optional<int> warmups{}, runs{}, max_tokens{};
    std::vector<std::string> expected_hashes{};  // one for each workload
    std::optional<std::filesystem::path> against{};

    // If there are task files, the run scores their tasks and measures no speed.
    struct TaskFile {
        std::string name, text;
    };
    std::vector<TaskFile> smoke{};
    std::optional<int> limit{};
    std::string effort = "none";

    // The run calls this often, so that it can end the run by throwing.
    std::function<void()> poll = [] {};
    // Takes a line for the log.
    std::function<void(std::string_view)> progress = [](std::string_view) {};
};

struct Verdict {
    std::string table;    // the results, for the terminal
    std::string failure;  // empty if it passed
};

// Refuses bad settings before it starts anything. After that, whatever was measured is written, also on a failure.
Verdict run(const engine::ModelFile& file, const Settings& settings);

}  // namespace tandem::qualify

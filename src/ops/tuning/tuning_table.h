// The table of tile choices: an entry for each architecture as shipped, and one for each device that was tuned.
#pragma once

#include <filesystem>
#include <optional>

#include "ops/backend.h"

namespace tandem::ops {

// One tile choice. Its name is its key in the table.
struct Knob {
    const char* name;
    int TileChoices::*member;
    std::vector<int> values;  // that the kernels take
};

const std::vector<Knob>& knobs();
// "dense_warps 8, expert_warps 4, ..."
std::string describe(const TileChoices& tiles);

struct TuningEntry {
    std::string architecture;
    std::string device, runtime;  // that it was measured on; empty where it is for the whole architecture
    TileChoices tiles;
};

using TuningTable = std::vector<TuningEntry>;

// Refuses another version, a value that no kernel takes, and entries that do not have the table's checksum.
TuningTable read_tuning_table(const std::filesystem::path& path);
std::string format_tuning_table(const TuningTable& table);
// The new entry replaces any for a device of that name.
void put_entry(TuningTable& table, const DeviceInfo& device, const TileChoices& tiles);

// Gives tandem/tuning.json in the user's folder of settings, or nothing for a user without a home.
std::optional<std::filesystem::path> local_tuning_path();

struct Tuning {
    TileChoices tiles;
    std::string source = "built in";  // the table's path
    std::vector<std::string> notes;   // on tables that were ignored
};

// Finds the first entry that applies, in `own` and then in `base`. By default those are the local table and the shipped
// one. `own` may be "none". A table that is damaged or stale is ignored, but one that was named must exist.
Tuning find_tuning(const DeviceInfo& device, const std::optional<std::string>& own = {},
                   const std::optional<std::string>& base = {});

}  // namespace tandem::ops

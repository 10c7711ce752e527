#include "ops/tuning/tuning_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json_writer.h"
#include "device/profiles/data_file.h"

namespace tandem::ops {
namespace {

constexpr int tuning_version = 1;

TuningEntry read_entry(const JsonField& field) {
    TuningEntry entry{
        field["architecture"].string(), field["device"].string_or(""), field["runtime"].string_or(""), {}};
    for (const Knob& knob : knobs()) {
        const JsonField value = field[knob.name];
        entry.tiles.*knob.member = int(value.integer(0, INT32_MAX));
        if (std::ranges::count(knob.values, entry.tiles.*knob.member) == 0)
            value.refuse_as_not(fmt::format("one of {}", fmt::join(knob.values, ", ")));
    }
    return entry;
}

// The checksum is of this spelling, so it survives an editor's line ends.
std::string spelled(const TuningTable& table) {
    std::string lines;
    for (const TuningEntry& entry : table) {
        JsonObject json;
        json.add("architecture", entry.architecture);
        if (!entry.device.empty()) json.add("device", entry.device).add("runtime", entry.runtime);
        for (const Knob& knob : knobs()) json.add(knob.name, entry.tiles.*knob.member);
        lines += (lines.empty() ? "    " : ",\n    ") + json.text();
    }
    return lines;
}

// Gives whether the table has an entry for the device.
bool look_in(const std::filesystem::path& path, const DeviceInfo& device, Tuning& tuning) {
    TuningTable table;
    try {
        if (std::error_code unknown; std::filesystem::exists(path, unknown)) table = read_tuning_table(path);
    } catch (const InputError& error) {
        tuning.notes.push_back(fmt::format("a tuning table is ignored: {}", error.what()));
    }
    std::stable_partition(table.begin(), table.end(), [](const TuningEntry& entry) { return !entry.device.empty(); });
    for (const TuningEntry& entry : table) {
        // DGX Spark has the consumer cards' multiprocessors. A new entry would change the checksum that profiles hold.
        const bool is_relative =
            device.architecture == "sm_121" && entry.architecture == "sm_120" && entry.device.empty();
        if (entry.architecture != device.architecture && !is_relative) continue;
        if (entry.device.empty() || (entry.device == device.name && entry.runtime == device.runtime)) {
            tuning.tiles = entry.tiles;
            tuning.source = path.string();
            return true;
        }
        // A device that is only described has no runtime.
        if (entry.device == device.name && !device.runtime.empty())
            tuning.notes.push_back(
                fmt::format("the tuning of {} in {} is ignored: it is for {}, not {}; run `tandem tune`", device.name,
                            display_name(path), printable(entry.runtime), device.runtime));
    }
    return false;
}

}  // namespace

const std::vector<Knob>& knobs() {
    static const std::vector<Knob> all{{"dense_warps", &TileChoices::dense_warps, {2, 4, 8}},
                                       {"expert_warps", &TileChoices::expert_warps, {2, 4, 8}},
                                       {"narrow_rows", &TileChoices::gemv_rows, {8, 16, 32, 64}},
                                       {"narrow_routes", &TileChoices::gemv_routes, {1, 2, 4, 8}},
                                       {"attention_heads", &TileChoices::attention_heads, {16, 64}},
                                       {"index_rows", &TileChoices::index_rows, {8, 16, 32, 64}},
                                       {"mix_rows", &TileChoices::mix_rows, {8, 16, 32, 64}}};
    return all;
}

std::string describe(const TileChoices& tiles) {
    std::string text;
    for (const Knob& knob : knobs())
        text += fmt::format("{}{} {}", text.empty() ? "" : ", ", knob.name, tiles.*knob.member);
    return text;
}

TuningTable read_tuning_table(const std::filesystem::path& path) {
    TuningTable table;
    device::read_json_file(path, tuning_version, [&](const JsonField& root) {
        for (const JsonField& field : root["entries"].elements()) table.push_back(read_entry(field));
        if (const std::string found = device::checksum_of(spelled(table)); found != root["sha256"].string())
            refuse("its entries have the checksum {}, not its sha256", found);
    });
    return table;
}

std::string format_tuning_table(const TuningTable& table) {
    const std::string entries = spelled(table);
    return fmt::format("{{\n  \"version\": {},\n  \"entries\": [\n{}\n  ],\n  \"sha256\": \"{}\"\n}}\n", tuning_version,
                       entries, device::checksum_of(entries));
}

void put_entry(TuningTable& table, const DeviceInfo& device, const TileChoices& tiles) {
    std::erase_if(table, [&](const TuningEntry& entry) { return entry.device == device.name; });
    table.push_back({device.architecture, device.name, device.runtime, tiles});
}

std::optional<std::filesystem::path> local_tuning_path() {
    for (const auto& [variable, below] : {std::pair{"XDG_CONFIG_HOME", ""}, {"HOME", ".config"}})
        if (const auto folder = path_variable(variable); folder && folder->is_absolute())
            return *folder / below / "tandem/tuning.json";
    return std::nullopt;
}

Tuning find_tuning(const DeviceInfo& device, const std::optional<std::string>& own,
                   const std::optional<std::string>& base) {
    if (std::error_code unknown; own && own != "none" && !std::filesystem::is_regular_file(*own, unknown))
        refuse("there is no tuning table {}", display_name(*own));
    Tuning tuning;
    if (device.architecture.empty()) return tuning;
    const std::optional<std::filesystem::path> first = own ? std::filesystem::path(*own) : local_tuning_path();
    if (own != "none" && first && look_in(*first, device, tuning)) return tuning;
    look_in(base ? std::filesystem::path(*base) : device::shipped_tuning_path(), device, tuning);
    return tuning;
}

}  // namespace tandem::ops

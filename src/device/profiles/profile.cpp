#include "device/profiles/profile.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "device/profiles/data_file.h"

namespace tandem::device {
namespace {

constexpr int profile_version = 1;
// What is taken to be in use on a described machine: by the system, and by a GPU's driver once it has opened.
constexpr uint64_t system_bytes = uint64_t{4} << 30, context_bytes = uint64_t{640} << 20;

std::filesystem::path find_profile(const std::string& name) {
    std::error_code unknown;
    std::set<std::string> shipped;
    for (const auto& entry : std::filesystem::directory_iterator(shipped_folder(), unknown))
        if (entry.path().extension() == ".json" && entry.path() != shipped_tuning_path())
            shipped.insert(entry.path().stem());
    if (shipped.contains(name)) return shipped_folder() / (name + ".json");
    if (name.find_first_of("/.") != std::string::npos || std::filesystem::exists(name, unknown)) return name;
    std::string choices;
    for (const std::string& choice : shipped) choices += choice + ", ";
    refuse("there is no profile '{}'; choose {}or a file", printable(name), choices);
}

uint64_t gibibytes(const JsonField& field) { return uint64_t(field.number(0.001, 65536) * 0x1p30); }

DescribedDevice read_device(const JsonField& field, std::string id, uint64_t in_use) {
    const uint64_t bytes = gibibytes(field["memory_gib"]);
    return {{std::move(id), printable(field["name"].string()), bytes, bytes - std::min(bytes / 2, in_use)},
            1e9 * field["read_gb_s"].number(0.1, 1e6)};
}

std::vector<DescribedDevice> read_devices(const JsonField& gpus, const JsonField& host) {
    std::vector<DescribedDevice> devices;
    if (!gpus.present() && !host.present()) return devices;
    std::map<std::string, int> counts;
    for (const JsonField& field : gpus.elements()) {
        refuse_other_keys(field, {"name", "architecture", "memory_gib", "read_gb_s", "pool"});
        const std::string& architecture = field["architecture"].string();
        if (!architecture.starts_with("gfx") && !architecture.starts_with("sm_"))
            field["architecture"].refuse_as_not("like sm_90 or gfx1151");
        const std::string pool = field["pool"].string_or("discrete");
        if (pool != "discrete" && pool != "shared" && pool != "carved-out")
            field["pool"].refuse_as_not("discrete, shared or carved-out");
        const std::string kind = architecture.starts_with("gfx") ? "hip" : "cuda";
        DeviceInfo& info =
            devices.emplace_back(read_device(field, fmt::format("{}:{}", kind, counts[kind]++), context_bytes)).info;
        info.architecture = printable(architecture);
        info.integrated = pool != "discrete";
        info.carved_out = pool == "carved-out";
    }
    refuse_other_keys(host, {"name", "memory_gib", "read_gb_s"});
    devices.push_back(read_device(host, "cpu", system_bytes));
    return devices;
}

std::optional<std::string> verified_table(const JsonField& field, const std::filesystem::path& folder) {
    if (!field.present()) return std::nullopt;
    refuse_other_keys(field, {"file", "sha256"});
    const std::filesystem::path path = folder / field["file"].string();
    std::string wanted = field["sha256"].string();
    std::ranges::transform(wanted, wanted.begin(), [](unsigned char c) { return char(std::tolower(c)); });
    if (const std::string found = checksum_of(read_table(path)); found != wanted)
        throw ChecksumError(
            fmt::format("{} has the SHA-256 {}, not that of {}", display_name(path), found, field["sha256"].path()));
    return path.string();
}

void read_settings(const JsonField& root, Profile& profile) {
    const auto word = [&](const char* key, std::optional<std::string>& setting) {
        if (root[key].present()) setting = root[key].string();
    };
    const auto size = [&](const char* key, std::optional<uint64_t>& setting) {
        if (root[key].present()) setting = gibibytes(root[key]);
    };
    const auto count = [&](const char* key, std::optional<int>& setting) {
        if (root[key].present()) setting = int(root[key].integer(0, INT32_MAX));
    };
    word("device", profile.device);
    word("expert_device", profile.expert_device);
    word("prefill", profile.prefill);
    word("placement", profile.placement);
    size("device_memory_gib", profile.device_memory);
    size("expert_device_memory_gib", profile.expert_device_memory);
    count("chunk", profile.chunk);
    count("max_ctx", profile.max_context);
    count("draft_width", profile.draft_width);
    count("hot_experts", profile.hot_experts);
    count("threads", profile.threads);
}

}  // namespace

Profile read_profile(const std::string& name) {
    const std::filesystem::path path = find_profile(name);
    Profile profile;
    profile.name = name;
    read_json_file(path, profile_version, [&](const JsonField& root) {
        refuse_other_keys(root, {"version", "description", "gpus", "host", "device", "expert_device", "prefill",
                                 "placement", "device_memory_gib", "expert_device_memory_gib", "chunk", "max_ctx",
                                 "draft_width", "hot_experts", "threads", "hotness", "decode_hotness", "tuning"});
        profile.devices = read_devices(root["gpus"], root["host"]);
        read_settings(root, profile);
        profile.hotness = verified_table(root["hotness"], path.parent_path());
        profile.decode_hotness = verified_table(root["decode_hotness"], path.parent_path());
        profile.tuning = verified_table(root["tuning"], path.parent_path());
    });
    profile.sha256 = checksum_of(read_table(path));
    return profile;
}

}  // namespace tandem::device

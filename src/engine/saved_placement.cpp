#include "engine/saved_placement.h"

#include "base/atomic_file.h"
#include "base/error.h"
#include "engine/internals.h"
#include "kv/model_digest.h"

namespace tandem::engine {
namespace {

constexpr int placement_version = 1;

// A drafter adds layers, so the count of those is part of the name.
std::filesystem::path placement_path(const std::filesystem::path& folder, const ModelFile& file, size_t layers) {
    return folder / fmt::format("placement-v{}-{}-{}.csv", placement_version,
                                hexadecimal(kv::outline_digest(file.contents().container)).substr(0, 16), layers);
}

}  // namespace

std::optional<experts::Hotness> read_saved_placement(const PlanInputs& inputs, const experts::Workload& workload,
                                                     std::vector<std::string>& notes) {
    if (!inputs.options.placement_folder) return std::nullopt;
    const std::filesystem::path path =
        placement_path(*inputs.options.placement_folder, inputs.file, workload.layers.size());
    if (std::error_code absent; !std::filesystem::exists(path, absent)) return std::nullopt;
    try {
        experts::Hotness table = experts::read_hotness(path, int(workload.layers.size()), workload.most_experts());
        for (size_t layer = 0; layer < table.counts.size(); ++layer)
            table.counts[layer].resize(workload.layers[layer].experts());
        return table;
    } catch (const std::runtime_error& error) {
        notes.push_back(fmt::format("the saved placement is not used: {}", error.what()));
        return std::nullopt;
    }
}

void save_placement(Runtime& runtime, const std::filesystem::path& folder) {
    const experts::Owners* owners = runtime.loaded().owners();
    if (owners == nullptr || owners->decode_activity().routes == 0) return;
    experts::Hotness table = owners->ranking().as_hotness();
    for (std::vector<uint64_t>& row : table.counts) row.resize(owners->workload().most_experts());
    const std::string text = experts::format_hotness(table, owners->workload().routes);
    AtomicFile file(placement_path(folder, runtime.file, table.counts.size()), AtomicFile::Kind::PrivateCache);
    file.append(std::as_bytes(std::span(text)));
    file.commit();
}

}  // namespace tandem::engine

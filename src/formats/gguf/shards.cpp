#include "formats/gguf/shards.h"

#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/links.h"
#include "formats/gguf/file_names.h"

namespace tandem::gguf {
namespace {

constexpr std::string_view shard_index_key = "split.no";
constexpr std::string_view total_tensors_key = "split.tensors.count";

// Some publishers give the shard with an Engram table a name of its own, so that several models can share it.
std::optional<std::filesystem::path> find_engram_part(const ShardName& name, int index) {
    const std::filesystem::path folder = std::filesystem::absolute(name.sibling(index)).parent_path();
    std::set<std::filesystem::path> parts;
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
        const std::string file = entry.path().filename();
        if (file.find("Engram") == std::string::npos || !file.ends_with(".gguf") || parse_shard_name(file)) continue;
        const Metadata keys = open_one(entry.path()).metadata;
        if (keys.integer(shard_index_key) == index && keys.integer(shard_count_key) == name.count)
            parts.insert(entry.path());
    }
    if (parts.size() > 1)
        refuse("both {} and {} could be the shard {}; keep one in that folder", display_name(*parts.begin()),
               display_name(*parts.rbegin()), display_name(name.sibling(index)));
    return parts.empty() ? std::nullopt : std::optional(*parts.begin());
}

std::vector<std::filesystem::path> find_shards(const ShardName& name) {
    std::vector<std::filesystem::path> paths;
    std::vector<std::string> missing;
    for (int index = 0; index < name.count; ++index) {
        std::filesystem::path& path = paths.emplace_back(name.sibling(index));
        if (std::error_code error; std::filesystem::exists(path, error) || error) continue;
        if (const auto part = missing.empty() ? find_engram_part(name, index) : std::nullopt) {
            path = *part;
        } else {
            missing.push_back(path);
        }
    }
    if (missing.empty()) return paths;
    refuse("the shard {} is missing{}; download all {} shards into one folder", display_name(missing.front()),
           missing.size() > 1 ? fmt::format(", with {} more", missing.size() - 1) : "", name.count);
}

void check_place(const Container& shard, int index, int count) {
    const int64_t own_index = shard.metadata.integer(shard_index_key).value_or(index);
    const int64_t own_count = shard.metadata.integer(shard_count_key).value_or(1);
    if (own_index == index && own_count == count) return;
    refuse("{} holds shard {} of {}, not {} of {}; give it back its published name, or download it again",
           display_name(shard.files.front()), uint64_t(own_index) + 1, own_count, index + 1, count);
}

}  // namespace

Container join_shards(const Container& shard) {
    const std::filesystem::path& path = shard.files.front();
    std::optional<ShardName> name;
    for (const std::filesystem::path& each : names_along_links(path))
        if (!name) name = parse_shard_name(each.string());
    if (!name) {
        refuse(
            "{0} is one of {1} shards, and the others are found by name; call them NAME-00001-of-{1:05}.gguf and so on",
            display_name(path), *shard.metadata.integer(shard_count_key));
    }
    check_place(shard, name->index, name->count);
    const std::vector<std::filesystem::path> paths = find_shards(*name);

    Container joined;
    const auto mappings = std::make_shared<std::vector<std::shared_ptr<const void>>>();
    std::unordered_set<std::string> names;
    for (int index = 0; index < name->count; ++index) {
        Container part = index == name->index ? shard : open_one(paths[index]);
        check_place(part, index, name->count);
        for (Tensor& tensor : part.tensors) {
            if (!names.insert(tensor.name).second) {
                refuse("{} repeats the tensor {} of an earlier shard; download all the shards from one place",
                       display_name(part.files.front()), printable(tensor.name));
            }
            joined.tensors.push_back(std::move(tensor));
        }
        if (index == 0) joined.metadata = std::move(part.metadata);
        joined.files.push_back(part.files.front());
        mappings->push_back(part.storage);
    }
    const int64_t held = std::ssize(joined.tensors);
    if (const int64_t total = joined.metadata.integer(total_tensors_key).value_or(held); total != held) {
        refuse("the shards of {} hold {} tensors, not {}; download them all from one place", display_name(path), held,
               total);
    }
    for (const std::string_view key : {shard_index_key, shard_count_key, total_tensors_key}) joined.metadata.erase(key);
    joined.storage = mappings;
    return joined;
}

}  // namespace tandem::gguf

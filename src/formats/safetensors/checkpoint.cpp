#include "formats/safetensors/checkpoint.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json_file.h"
#include "formats/safetensors/file.h"

namespace tandem::safetensors {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_shards = 1000;

// The name becomes a path and part of a URL, so it must not lead out of the folder.
bool is_shard_name(std::string_view name) {
    return name.ends_with(".safetensors") && name.size() <= 200 &&
           std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == '/'; });
}

}  // namespace

std::vector<std::string> weight_files(const fs::path& folder) {
    if (!is_present(folder / index_file)) return {weights_file};
    std::set<std::string> shards;
    read_json_object(folder / index_file, max_text_file_bytes, [&](const JsonField& index) {
        for (const auto& [tensor, shard] : index["weight_map"].members()) {
            if (!is_shard_name(shard.string())) shard.refuse_as_not("the name of a .safetensors file in this folder");
            shards.insert(shard.string());
        }
        if (shards.empty() || shards.size() > max_shards)
            refuse("weight_map names {} files, not 1 to {}", shards.size(), max_shards);
    });
    return {shards.begin(), shards.end()};
}

bool is_whole(const fs::path& folder) {
    std::vector<std::string> required = weight_files(folder);
    required.insert(required.end(), {config_file, tokenizer_file, tokenizer_config_file});
    return std::ranges::all_of(required, [&](const std::string& name) { return is_present(folder / name); });
}

std::vector<fs::path> files_of(const fs::path& folder) {
    std::vector<fs::path> files;
    for (const char* name : text_files)
        if (is_present(folder / name)) files.push_back(folder / name);
    for (const std::string& name : weight_files(folder)) files.push_back(folder / name);
    return files;
}

std::map<std::string, gguf::Tensor> open_weights(const fs::path& folder) {
    std::map<std::string, gguf::Tensor> tensors;
    for (const std::string& shard : weight_files(folder))
        for (const gguf::Tensor& tensor : open(folder / shard))
            if (!tensors.emplace(tensor.name, tensor).second)
                refuse("{} repeats the tensor {} of an earlier shard", display_name(folder / shard),
                       printable(tensor.name));
    return tensors;
}

}  // namespace tandem::safetensors

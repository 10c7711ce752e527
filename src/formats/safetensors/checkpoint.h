// The files of a checkpoint, as transformers saves them in a folder.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>

#include "formats/gguf/tensor.h"

namespace tandem::safetensors {

constexpr const char *config_file = "config.json", *tokenizer_file = "tokenizer.json",
                     *tokenizer_config_file = "tokenizer_config.json", *template_file = "chat_template.jinja",
                     *index_file = "model.safetensors.index.json", *weights_file = "model.safetensors";

// These are all the files but the weights. A checkpoint may lack the last two.
inline constexpr std::array text_files{config_file, tokenizer_file, tokenizer_config_file, template_file, index_file};
constexpr uint64_t max_text_file_bytes = 64 << 20;

// Returns the shards that the folder's index names, or without an index the one file. They need not exist yet.
std::vector<std::string> weight_files(const std::filesystem::path& folder);

// Returns whether every required file exists.
bool is_whole(const std::filesystem::path& folder);
// Returns the text files that exist, and the weight files.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& folder);

// Returns the tensors of all shards by name. Refuses a shard that is missing or bad, and a name that appears twice.
std::map<std::string, gguf::Tensor> open_weights(const std::filesystem::path& folder);

}  // namespace tandem::safetensors

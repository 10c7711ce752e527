// The MODEL names that stand for a download or a conversion:
//
//   hf:OWNER/NAME/FILE   a GGUF on the hub
//   hf:OWNER/NAME:QUANT  likewise, found in the repository's listing
//   hf:OWNER/NAME        a safetensors checkpoint on the hub
//   a short name         one that the registry lists for any of those
//   a folder             that holds a checkpoint
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/reporter.h"
#include "formats/conversion/recipe.h"
#include "formats/gguf/tensor_type.h"
#include "formats/hub/hub.h"

namespace tandem::models {

// Takes the root of config.json. Refuses an architecture that cannot be converted, and names those that can.
conversion::Recipe recipe_for(const JsonField& config);

std::vector<std::string_view> short_names();

// Returns nothing for a name that is neither hf:... nor a short name.
std::optional<hub::Address> hub_address(std::string_view name);

// Returns the path of the GGUF that such a name stands for, and any other name as it is. It downloads, and converts to
// Q8_0, only what the caches lack, so a model that has run once needs no network.
std::string resolve_name(std::string_view name, const Reporter& reporter);

// Does the same for a drafter. "auto" is the published drafter of the model's family, or "ngram". `model` has been
// resolved.
std::string resolve_drafter(std::string name, const std::string& model, const Reporter& reporter);

// Whether the name can be resolved without the hub.
bool is_downloaded(const hub::Address& address);

// Resolves a name as resolve_name does, but always asks the hub whether there is a newer version.
std::filesystem::path pull_model(const hub::Address& address, const Reporter& reporter);

// Converts the checkpoint of that name to a file outside the cache, and returns the file's size.
uint64_t convert_model(std::string_view name, gguf::TensorType type, const std::filesystem::path& out,
                       const Reporter& reporter);

}  // namespace tandem::models

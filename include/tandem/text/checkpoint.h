// The releases of DeepSeek V4 Flash, which share a shape and a tokenizer and word the effort levels differently.
// Other models ignore this choice.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tandem/base/export.h"
#include "tandem/gguf/metadata.h"

namespace tandem::text {

enum class Checkpoint { V0731, Preview };

// Takes "0731" or "preview", and returns nothing for "auto". Refuses other names.
TANDEM_API std::optional<Checkpoint> parse_checkpoint(std::string_view name);
TANDEM_API std::string_view checkpoint_name(Checkpoint checkpoint);

// No key states the release, so this goes by the names of the file and of the links that lead on from it, then by
// its metadata, and else guesses. `file` may be empty.
TANDEM_API Checkpoint detect_checkpoint(const gguf::Metadata& metadata, const std::filesystem::path& file);
// Returns a line for the log if detect_checkpoint can only guess.
TANDEM_API std::optional<std::string> checkpoint_guess(const gguf::Metadata& metadata,
                                                       const std::filesystem::path& file);

}  // namespace tandem::text

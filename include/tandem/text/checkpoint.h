// The releases of DeepSeek V4 Flash, which share a shape and a tokenizer and word the effort levels differently.
// Other models ignore this choice.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "tandem/base/export.h"
#include "tandem/gguf/metadata.h"

namespace tandem::text {

enum class Checkpoint { V0731, Preview };

// Takes "0731" or "preview", and returns nothing for "auto". Refuses other names.
TANDEM_API std::optional<Checkpoint> parse_checkpoint(std::string_view name);
TANDEM_API std::string_view checkpoint_name(Checkpoint checkpoint);

// No key states the release, so this goes by the file's name, then by its metadata, and else takes 0731.
// `file` may be empty.
TANDEM_API Checkpoint detect_checkpoint(const gguf::Metadata& metadata, const std::filesystem::path& file);

}  // namespace tandem::text

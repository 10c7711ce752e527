// The commands that need only a model's tokenizer. Both throw InputError for bad input.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <optional>

#include "tandem/gguf/metadata.h"
#include "tandem/text/checkpoint.h"

namespace tandem::cli {

// `tokenize MODEL --jsonl`: a JSON array of ids for each line {"text": ...}. Blank lines are skipped.
void tokenize_jsonl(const gguf::Metadata& metadata, std::istream& in, std::ostream& out);

struct RenderOptions {
    std::filesystem::path model{};                 // its name and its links tell the checkpoint
    std::filesystem::path request{};               // "-" reads standard input
    std::optional<text::Checkpoint> checkpoint{};  // detected if absent
};

// `render MODEL REQUEST.json`: {"prompt": ..., "ids": [...]} for a Chat Completions request.
void render_request(const gguf::Metadata& metadata, const RenderOptions& options, std::ostream& out);

}  // namespace tandem::cli

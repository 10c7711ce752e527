// Models with a real file's layout and random weights. Their text is noise, but their logits and their speed are not.
//
// The bytes depend only on the options, never on the machine or on how they are read. Golden logits pin them by
// SHA-256, so a change to any constant in this folder invalidates those.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf/container.h"

namespace tandem::models {

enum class SyntheticExperts {
    Q2,  // IQ2_XXS gate and up, Q2_K down
    Q4,  // all Q4_K
};

struct SyntheticOptions {
    std::string preset = "tiny";  // one of a family's synthetic_presets
    uint64_t seed = 1;
    SyntheticExperts experts = SyntheticExperts::Q2;
    // Each replaces the preset's value.
    std::optional<int> layers = std::nullopt;
    std::optional<int> expert_count = std::nullopt;
    std::optional<int> top_k = std::nullopt;  // of a sparse attention's indexer
    // A GGUF whose tokenizer replaces the made-up one, and sets the size of the vocabulary.
    std::optional<std::filesystem::path> tokenizer = std::nullopt;
    // In place of `experts`, the types of all matrices: a published file's, or one type's. Each family has its own.
    std::string types{};
};

// The tensors hold no data: each makes the bytes that `read` asks for. Refuses options out of range.
gguf::Container make_synthetic(const SyntheticOptions& options);

// Whether a model's name starts with "synthetic:".
bool is_synthetic(std::string_view name);

// Takes a path, mini, synthetic:PRESET or synthetic:PRESET:TYPES.
gguf::Container open_model(std::string_view name);

}  // namespace tandem::models

// The families of models that Tandem runs.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "formats/conversion/recipe.h"
#include "formats/gguf/container.h"
#include "models/architecture.h"
#include "models/synthetic/synthetic.h"

namespace tandem::models {

// A published model, whose name any command takes as its MODEL.
struct ShortName {
    std::string_view name;
    std::string_view source;    // its hf: name
    uint64_t bytes;             // to download
    std::string_view stand_in;  // a synthetic model of about its shapes and types, which can be planned without it
};

struct Family {
    std::string_view architecture;  // as general.architecture has it
    std::string_view title;
    // Validates every key and tensor, and reads no weights.
    std::unique_ptr<Architecture> (*open)(const gguf::Container& file, const Variant& variant);

    std::span<const std::string_view> synthetic_presets;
    gguf::Container (*make_synthetic)(const SyntheticOptions& options);
    // It is null for a family that has no draft model.
    gguf::Container (*make_synthetic_drafter)(const gguf::Container& target) = nullptr;

    // Throws for a relative of this family that cannot run, with a better reason than its name.
    void (*refuse_relatives)(const gguf::Container& file) = nullptr;
    // It is null for a family whose files have no codebook tables.
    void (*attach_codebooks)(gguf::Container& file) = nullptr;

    // Converts a checkpoint whose model_type is `architecture`. It is null for a family that loads only from GGUFs.
    conversion::MakeRecipe make_recipe = nullptr;
    std::span<const ShortName> short_names{};
    std::string_view published_drafter = "ngram";  // what `--draft auto` takes

    // Gives the tensors of a model or of its drafter their codebooks. Refuses a tensor that is left without.
    void add_codebooks(gguf::Container& file) const;
};

std::span<const Family> families();

// Refuses a file that is no model, or whose architecture is not supported, and names those that are.
const Family& family_of(const gguf::Container& file);

std::unique_ptr<Architecture> open_architecture(const gguf::Container& file, const Variant& variant = {});

}  // namespace tandem::models

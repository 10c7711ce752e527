// Converts a safetensors checkpoint to a GGUF. Nothing here names a model: the architecture supplies a recipe.
#pragma once

#include <filesystem>

#include "base/reporter.h"
#include "formats/conversion/recipe.h"
#include "formats/gguf/container.h"

namespace tandem::conversion {

// Raise it whenever a checkpoint converts to other bytes than before, so that cached files are converted again.
constexpr int converter_version = 1;

// Takes "q8_0" or "bf16" in either case, and refuses anything else.
gguf::TensorType parse_type(std::string_view name);

class Conversion {
public:
    // Reads and checks the configuration and the tokenizer. The weights need not be there yet.
    Conversion(std::filesystem::path folder, MakeRecipe make_recipe);

    // Checks the weights' headers against the recipe. The result holds no weights: each read of one of its tensors
    // converts the rows that it covers. `type` is that of the matrices, and `title` becomes general.name.
    [[nodiscard]] gguf::Container container(std::string_view title, gguf::TensorType type) const;

private:
    std::filesystem::path folder_;
    Recipe recipe_;
};

// Writes the result of `container` atomically, on all cores. Returns the size of the file.
uint64_t write(const gguf::Container& converted, const std::filesystem::path& path, const Reporter& reporter);

}  // namespace tandem::conversion

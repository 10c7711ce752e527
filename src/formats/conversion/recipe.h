// What an architecture contributes to a conversion. It follows from config.json alone, so a checkpoint that cannot be
// converted is refused before its weights are downloaded.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json_field.h"
#include "tandem/gguf/metadata.h"

namespace tandem::conversion {

// One tensor of the GGUF. Each of its rows is a row of one tensor of the checkpoint.
struct TensorRecipe {
    std::string name, source;
    std::vector<uint64_t> dims, source_dims;  // the contiguous dimension first, which is the same in both
    bool stays_f32 = false;                   // for norms and routers, which are small and sensitive
    // Rows are counted over all the outer dimensions.
    std::function<uint64_t(uint64_t row)> source_row = std::identity();
};

struct Recipe {
    gguf::Metadata metadata;  // general.architecture and the architecture's own keys
    std::vector<TensorRecipe> tensors;
    std::vector<std::string> unused_sources;  // any other tensor that no recipe reads is refused
    uint32_t vocabulary = 0;                  // the rows of the embedding, which may exceed the tokenizer's tokens
};

// Takes the root of config.json, and refuses a configuration that the architecture does not support.
using MakeRecipe = Recipe (*)(const JsonField& config);

}  // namespace tandem::conversion

// The sizes of a synthetic model, and the metadata that states them.
#pragma once

#include <cstdint>
#include <string>

#include "models/deepseek4/config.h"
#include "models/deepseek4/synthetic/type_mix.h"
#include "models/synthetic/synthetic.h"
#include "tandem/gguf/metadata.h"

namespace tandem::models::deepseek4 {

constexpr std::string_view synthetic_presets[] = {"tiny", "slice", "full"};

// The defaults are the real model's.
struct Shape {
    static constexpr uint32_t experts_used = 6;

    uint32_t layers = 43;
    uint32_t width = 4096;
    uint32_t vocabulary = 129280;
    uint32_t heads = 64;
    uint32_t output_groups = 8;
    uint32_t query_rank = 1024;
    uint32_t output_rank = 1024;
    uint32_t experts = 256;
    uint32_t expert_width = 2048;
    uint32_t window = 128;
    uint32_t index_heads = 64;
    uint32_t top_k = 512;
    uint32_t yarn_context = 65536;
    uint32_t hash_layers = 3;
    TypeMix types{};
    uint64_t seed = 1;
    std::string preset = "full";
    std::string types_name{};  // as asked for, if at all

    static uint32_t ratio(uint32_t layer) { return layer < 2 ? 0 : layer % 2 == 0 ? 4 : 128; }
};

// Takes one of `synthetic_presets`.
Shape preset_shape(std::string_view name);
// Applies the options to a preset's shape.
Shape shape_of(const SyntheticOptions& options, Shape preset);

// Returns every key but the tokenizer's, in the order and with the types of the community's q2 file.
gguf::Metadata describe(const Shape& shape);

}  // namespace tandem::models::deepseek4

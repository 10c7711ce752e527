#include "models/granitemoe/tensors.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "models/rope.h"

namespace tandem::models::granitemoe {
namespace {

LayerTensors find_layer(const Finder& find, const Config& config) {
    const int width = config.width, queries = config.heads * config.head_width;
    const int keys = config.kv_heads * config.head_width;
    return {.attention_norm = find.vector("attn_norm.weight", width),
            .q = find.matrix("attn_q.weight", {width, queries}),
            .k = find.matrix("attn_k.weight", {width, keys}),
            .v = find.matrix("attn_v.weight", {width, keys}),
            .output = find.matrix("attn_output.weight", {queries, width}),
            .ffn_norm = find.vector("ffn_norm.weight", width),
            .router = find.matrix("ffn_gate_inp.weight", {width, config.experts}),
            .experts = find.experts(width, config.expert_width, config.experts)};
}

}  // namespace

Tensors find_tensors(const gguf::Container& file, const Config& config) {
    Tensors tensors;
    const Finder find(file, tensors.list);
    tensors.frequencies = find.constants(rope_frequencies(config.head_width, config.rope_base));
    tensors.embedding = find.embedding("token_embd.weight", {config.width, config.vocabulary});
    for (int i = 0; i < config.layers; ++i)
        tensors.layers.push_back(find_layer(find.in_layer(i, fmt::format("blk.{}.", i)), config));
    // The head is linear, so dividing its input costs nothing and divides the logits.
    tensors.output_norm = find.vector("output_norm.weight", config.width, 1 / config.logit_divisor);
    const bool tied = file.find("output.weight") == nullptr;
    tensors.output =
        find.as("output").matrix(tied ? "token_embd.weight" : "output.weight", {config.width, config.vocabulary});

    // Relatives of this model have the same architecture name, and add biases or a shared expert.
    for (const gguf::Tensor& tensor : file.tensors)
        if (std::ranges::count(tensors.list, &tensor, &WeightSpec::tensor) == 0)
            refuse("the model has the tensor {}, which Granite's forward pass does not use", printable(tensor.name));
    return tensors;
}

}  // namespace tandem::models::granitemoe

#include "models/granitemoe/config.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "models/keys.h"

namespace tandem::models::granitemoe {
namespace {

void read_attention(const Keys& keys, Config& config) {
    config.heads = keys.integer("attention.head_count", 1, max_heads);
    config.kv_heads = keys.integer("attention.head_count_kv", 1, config.heads, config.heads);
    if (config.heads % config.kv_heads != 0)
        refuse("{} is {}, which does not divide the {} heads", keys.full("attention.head_count_kv"), config.kv_heads,
               config.heads);
    config.head_width = keys.integer("attention.key_length", 1, max_width, config.width / config.heads);
    if (config.head_width != 64 && config.head_width != 128)
        refuse("the model's heads have a width of {}, and only 64 and 128 are supported", config.head_width);
    keys.expect("attention.value_length", config.head_width, config.head_width);
    keys.expect("rope.dimension_count", config.head_width, config.head_width);
    config.rope_base = keys.above("rope.freq_base", 1);
    if (keys.has("rope.scaling.type") && keys.string("rope.scaling.type") != "none")
        refuse("{} is '{}', but scaled RoPE is not supported for this model", keys.full("rope.scaling.type"),
               printable(keys.string("rope.scaling.type")));
    // llama.cpp's Granite files use this key to say whether RoPE is applied at all.
    if (keys.has("rope.scaling.finetuned") && !keys.boolean("rope.scaling.finetuned"))
        refuse("{} is false, but attention without RoPE is not supported", keys.full("rope.scaling.finetuned"));
}

}  // namespace

Config read_config(const gguf::Container& file) {
    const Keys keys(file.metadata, architecture_name);
    Config config;
    config.name = file.metadata.string("general.name").value_or("Granite");
    config.layers = keys.integer("block_count", 1, max_layers);
    config.width = keys.integer("embedding_length", 1, max_width);
    config.vocabulary = keys.integer("vocab_size", 1, max_vocabulary, dimension_of(file.find("token_embd.weight"), 1));
    config.max_context = keys.integer("context_length", 1, max_context_length);
    config.norm_epsilon = float(keys.above("attention.layer_norm_rms_epsilon", 0));
    read_attention(keys, config);

    config.experts = keys.integer("expert_count", 1, ops::max_experts);
    config.experts_used = keys.integer("expert_used_count", 1, std::min(ops::max_experts_used, config.experts));
    config.expert_width = keys.integer("feed_forward_length", 1, max_inner_width);
    keys.expect("expert_shared_feed_forward_length", 0, 0);

    config.embedding_scale = float(keys.above("embedding_scale", 0));
    config.attention_scale = float(keys.above("attention.scale", 0));
    config.residual_scale = float(keys.above("residual_scale", 0));
    config.logit_divisor = float(keys.above("logit_scale", 0));
    return config;
}

}  // namespace tandem::models::granitemoe

#include "models/granitemoe/conversion.h"

#include "base/error.h"
#include "models/granitemoe/config.h"

namespace tandem::models::granitemoe {
namespace {

// The sizes in config.json. The limits only keep products from overflowing; the loader applies its own.
struct CheckpointSizes {
    explicit CheckpointSizes(const JsonField& config)
        : layers(config["num_hidden_layers"].integer(1, 256)),
          width(config["hidden_size"].integer(1, 1 << 16)),
          heads(config["num_attention_heads"].integer(1, 1024)),
          kv_heads(config["num_key_value_heads"].present() ? config["num_key_value_heads"].integer(1, heads) : heads),
          head_width(width / heads),
          experts(config["num_local_experts"].integer(1, 1024)),
          experts_used(config["num_experts_per_tok"].integer(1, experts)),
          expert_width(config["intermediate_size"].integer(1, 1 << 16)),
          vocabulary(config["vocab_size"].integer(1, 1 << 20)),
          context(config["max_position_embeddings"].integer(1, INT32_MAX)) {
        if (width % (2 * heads) != 0)
            refuse("hidden_size {} does not divide into {} heads of even width", width, heads);
        if (heads % kv_heads != 0) refuse("num_key_value_heads {} does not divide the {} heads", kv_heads, heads);
    }

    uint32_t layers, width, heads, kv_heads, head_width, experts, experts_used, expert_width, vocabulary, context;
};

// The GGUF has no key for these settings, so a checkpoint that used them would convert and then answer wrongly.
void check_plain_settings(const JsonField& config) {
    if (config["hidden_act"].string_or("silu") != "silu") config["hidden_act"].refuse_as_not("\"silu\"");
    if (config["attention_bias"].present() && config["attention_bias"].boolean())
        config["attention_bias"].refuse_as_not("false");
    for (const JsonField& rope : {config["rope_scaling"], config["rope_parameters"]})
        if (rope["rope_type"].string_or(rope["type"].string_or("default")) != "default")
            refuse("{} scales the positions, which is not supported", rope.path());
}

gguf::Metadata converted_keys(const JsonField& config, const CheckpointSizes& sizes) {
    gguf::Metadata metadata;
    metadata.set("general.architecture", architecture_name);
    const auto set = [&](const char* key, auto value) {
        metadata.set(fmt::format("{}.{}", architecture_name, key), value);
    };
    // The defaults are those of transformers' GraniteMoeConfig.
    const auto number = [](const JsonField& field, double if_absent) {
        return float(field.present() ? field.number(1e-30, 1e30) : if_absent);
    };
    // transformers 5 moved rope_theta into rope_parameters.
    const JsonField rope = config["rope_parameters"]["rope_theta"].present() ? config["rope_parameters"] : config;
    set("block_count", sizes.layers);
    set("context_length", sizes.context);
    set("embedding_length", sizes.width);
    set("feed_forward_length", sizes.expert_width);
    set("vocab_size", sizes.vocabulary);
    set("expert_count", sizes.experts);
    set("expert_used_count", sizes.experts_used);
    set("attention.head_count", sizes.heads);
    set("attention.head_count_kv", sizes.kv_heads);
    set("attention.layer_norm_rms_epsilon", number(config["rms_norm_eps"], 1e-6));
    set("attention.scale", number(config["attention_multiplier"], 1));
    set("rope.dimension_count", sizes.head_width);
    set("rope.freq_base", number(rope["rope_theta"], 10000));
    set("embedding_scale", number(config["embedding_multiplier"], 1));
    set("residual_scale", number(config["residual_multiplier"], 1));
    set("logit_scale", number(config["logits_scaling"], 1));
    return metadata;
}

conversion::TensorRecipe copied_tensor(std::string name, std::string source, const std::vector<uint64_t>& dims,
                                       bool stays_f32 = false) {
    return {std::move(name), std::move(source), dims, dims, stays_f32};
}

void add_converted_layer(uint32_t layer, const CheckpointSizes& sizes, std::vector<conversion::TensorRecipe>& tensors) {
    const uint64_t width = sizes.width, head = sizes.head_width, kv_width = sizes.kv_heads * head;
    const uint64_t experts = sizes.experts, inner = sizes.expert_width;
    const auto add = [&](const char* name, const char* source, const std::vector<uint64_t>& dims,
                         bool stays_f32 = false) -> conversion::TensorRecipe& {
        return tensors.emplace_back(copied_tensor(fmt::format("blk.{}.{}.weight", layer, name),
                                                  fmt::format("model.layers.{}.{}.weight", layer, source), dims,
                                                  stays_f32));
    };
    // RoPE in transformers pairs a head's dimensions i and i + head / 2. In the GGUF it pairs 2i and 2i + 1.
    const auto interleaved = [head](uint64_t row) { return row / head * head + row % 2 * (head / 2) + row % head / 2; };

    add("attn_norm", "input_layernorm", {width}, true);
    add("attn_q", "self_attn.q_proj", {width, width}).source_row = interleaved;
    add("attn_k", "self_attn.k_proj", {width, kv_width}).source_row = interleaved;
    add("attn_v", "self_attn.v_proj", {width, kv_width});
    add("attn_output", "self_attn.o_proj", {width, width});
    add("ffn_norm", "post_attention_layernorm", {width}, true);
    add("ffn_gate_inp", "block_sparse_moe.router.layer", {width, experts}, true);
    // For each expert, input_linear holds the gate's rows and then those of up.
    for (const uint64_t half : {0, 1}) {
        conversion::TensorRecipe& tensor =
            add(half == 0 ? "ffn_gate_exps" : "ffn_up_exps", "block_sparse_moe.input_linear", {width, inner, experts});
        tensor.source_dims = {width, 2 * inner, experts};
        tensor.source_row = [inner, half](uint64_t row) { return (row / inner * 2 + half) * inner + row % inner; };
    }
    add("ffn_down_exps", "block_sparse_moe.output_linear", {inner, width, experts});
}

}  // namespace

conversion::Recipe make_recipe(const JsonField& config) {
    check_plain_settings(config);
    const CheckpointSizes sizes(config);
    conversion::Recipe recipe{converted_keys(config, sizes), {}, {}, sizes.vocabulary};
    const std::vector<uint64_t> table{sizes.width, sizes.vocabulary};
    recipe.tensors.push_back(copied_tensor("token_embd.weight", "model.embed_tokens.weight", table));
    for (uint32_t layer = 0; layer < sizes.layers; ++layer) add_converted_layer(layer, sizes, recipe.tensors);
    recipe.tensors.push_back(copied_tensor("output_norm.weight", "model.norm.weight", {sizes.width}, true));
    // A tied head is the embedding. Some checkpoints store a copy of it all the same.
    if (config["tie_word_embeddings"].present() && config["tie_word_embeddings"].boolean()) {
        recipe.unused_sources.emplace_back("lm_head.weight");
    } else {
        recipe.tensors.push_back(copied_tensor("output.weight", "lm_head.weight", table));
    }
    return recipe;
}

}  // namespace tandem::models::granitemoe

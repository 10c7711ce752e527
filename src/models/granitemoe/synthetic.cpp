#include "models/granitemoe/synthetic.h"

#include "base/error.h"
#include "base/format.h"
#include "models/granitemoe/config.h"
#include "models/keys.h"
#include "models/synthetic/builder.h"
#include "models/synthetic/numbers.h"
#include "models/synthetic/vocabulary.h"

namespace tandem::models::granitemoe {
namespace {

constexpr uint32_t routes = 8;
constexpr float embedding_scale = 12, attention_scale = 0.015625F, residual_scale = 0.22F, logit_divisor = 6;

// The defaults are the 1B model's.
struct Shape {
    uint32_t layers = 24, width = 1024, vocabulary = 49155;
    uint32_t heads = 16, kv_heads = 8;
    uint32_t experts = 32, expert_width = 512;
};

Shape shape_of(const SyntheticOptions& options) {
    Shape shape;
    if (options.preset == "granite-3b") shape = {.layers = 32, .width = 1536, .heads = 24, .experts = 40};
    // Like the real one, the small vocabulary is a multiple of neither 4 nor 16.
    if (options.preset == "granite-tiny") shape = {3, 512, 387, 8, 4, 16, 256};
    if (options.preset == "granite-tiny-128") shape = {3, 768, 387, 6, 2, 16, 256};
    if (options.top_k) refuse("--top-k sets the size of an indexer, which Granite does not have");
    synthetic::replace_size(shape.layers, options.layers, "layer count", 1, max_layers);
    synthetic::replace_size(shape.experts, options.expert_count, "expert count", routes, ops::max_experts);
    return shape;
}

gguf::TensorType type_of(const SyntheticOptions& options) {
    if (options.experts != SyntheticExperts::Q2) refuse("--experts is not for Granite; use --types all-q4_k");
    if (options.types.empty()) return gguf::TensorType::Q8_0;
    const std::optional<gguf::TensorType> type = synthetic::single_type(options.types);
    if (!type || gguf::codebook_levels(*type) > 0)
        refuse("there are no synthetic types '{}' for Granite; choose one type without codebooks, as in all-q4_k",
               printable(options.types));
    return *type;
}

// The control tokens that the chat format uses have their real places: the first id, and the last three.
synthetic::Vocabulary make_vocabulary(uint32_t size) {
    synthetic::VocabularyBuilder tokens;
    tokens.add("<|end_of_text|>", synthetic::control_token);
    tokens.add_text(size - 3);
    for (const char* text : {"<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>"})
        tokens.add(text, synthetic::control_token);
    synthetic::Vocabulary vocabulary = tokens.finish("refact");
    vocabulary.keys.set("tokenizer.ggml.bos_token_id", 0U);
    vocabulary.keys.set("tokenizer.ggml.eos_token_id", 0U);
    vocabulary.keys.set("tokenizer.ggml.add_bos_token", false);
    return vocabulary;
}

gguf::Metadata describe(const Shape& shape, const SyntheticOptions& options) {
    gguf::Metadata keys;
    keys.set("general.architecture", std::string(architecture_name));
    keys.set("general.name", fmt::format("Synthetic Granite ({}{}{}, seed {})", options.preset,
                                         options.types.empty() ? "" : ", ", options.types, options.seed));
    const auto set = [&](const char* key, auto value) {
        keys.set(fmt::format("{}.{}", architecture_name, key), value);
    };
    set("block_count", shape.layers);
    set("context_length", 131072U);
    set("embedding_length", shape.width);
    set("feed_forward_length", shape.expert_width);
    set("attention.head_count", shape.heads);
    set("attention.head_count_kv", shape.kv_heads);
    set("rope.freq_base", 1.5e6F);
    set("attention.layer_norm_rms_epsilon", 1e-6F);
    set("expert_count", shape.experts);
    set("expert_used_count", routes);
    set("vocab_size", shape.vocabulary);
    set("rope.dimension_count", shape.width / shape.heads);
    set("attention.scale", attention_scale);
    set("embedding_scale", embedding_scale);
    set("residual_scale", residual_scale);
    set("logit_scale", logit_divisor);
    return keys;
}

// The gains let position, attention and routing each move the logits, so that a fault in any of them shows. Each
// sublayer adds well under the embedding's RMS, because a deep random network otherwise amplifies rounding noise.
std::vector<gguf::Tensor> make_weights(const Shape& shape, const SyntheticOptions& options,
                                       const std::vector<bool>& special_tokens) {
    constexpr double embedding_rms = 0.25;
    const gguf::TensorType type = type_of(options);
    const uint64_t width = shape.width, keys = width / shape.heads * shape.kv_heads;
    const double root = synthetic::fixed_root(width), share = 12.0 / std::max(shape.layers, 6U);
    synthetic::TensorBuilder tensors(options.seed);
    tensors.head("token_embd.weight", type, width, embedding_rms * root, special_tokens);
    for (uint32_t layer = 0; layer < shape.layers; ++layer) {
        const std::string block = fmt::format("blk.{}.", layer);
        tensors.norm(block + "attn_norm.weight", width);
        tensors.matrix(block + "attn_q.weight", type, {width, width}, 3.5);
        tensors.matrix(block + "attn_k.weight", type, {width, keys}, 3.5);
        tensors.matrix(block + "attn_v.weight", type, {width, keys}, 1);
        tensors.matrix(block + "attn_output.weight", type, {width, width}, 6 * share);
        tensors.norm(block + "ffn_norm.weight", width);
        tensors.matrix(block + "ffn_gate_inp.weight", gguf::TensorType::F32, {width, shape.experts}, 1.5);
        tensors.matrix(block + "ffn_gate_exps.weight", type, {width, shape.expert_width, shape.experts}, 1.5);
        tensors.matrix(block + "ffn_up_exps.weight", type, {width, shape.expert_width, shape.experts}, 1.5);
        tensors.matrix(block + "ffn_down_exps.weight", type, {shape.expert_width, width, shape.experts}, 3 * share);
    }
    // With a tied head, norm weights of one sign would make every token predict itself. These give logits of RMS 3.
    tensors.vector("output_norm.weight", width, 3 * logit_divisor / (embedding_rms * root),
                   [](uint64_t) { return 0.0; });
    return tensors.finish();
}

}  // namespace

gguf::Container make_synthetic_model(const SyntheticOptions& options) {
    Shape shape = shape_of(options);
    const synthetic::Vocabulary vocabulary =
        options.tokenizer ? synthetic::read_vocabulary(*options.tokenizer) : make_vocabulary(shape.vocabulary);
    shape.vocabulary = uint32_t(vocabulary.special.size());

    gguf::Container model;
    model.metadata = describe(shape, options);
    for (const auto& [key, value] : vocabulary.keys.entries()) model.metadata.set(key, value);
    model.tensors = make_weights(shape, options, vocabulary.special);
    return model;
}

}  // namespace tandem::models::granitemoe

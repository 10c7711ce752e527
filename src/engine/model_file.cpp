#include "tandem/engine/model_file.h"

#include "base/error.h"
#include "engine/internals.h"
#include "models/codebooks.h"
#include "models/synthetic/synthetic.h"

namespace tandem::engine {
namespace {

gguf::Container with_codebooks(gguf::Container container) {
    models::attach_codebooks(container);
    return container;
}

}  // namespace

ModelFile::Contents::Contents(gguf::Container opened, std::filesystem::path from)
    : container(with_codebooks(std::move(opened))),
      path(std::move(from)),
      config(models::read_config(container)),
      tensors(models::find_tensors(container, config)) {}

ModelFile::ModelFile(std::string_view name)
    : contents_(std::make_shared<Contents>(models::open_model(name), models::is_synthetic(name) ? "" : name)) {}

ModelFile::ModelFile(gguf::Container container) {
    const std::filesystem::path path = container.files.empty() ? "" : container.files.front();
    contents_ = std::make_shared<Contents>(std::move(container), path);
}

ModelFile ModelFile::as_affine() const {
    gguf::Container container = contents_->container;
    models::read_as_affine(container);
    ModelFile affine = *this;
    affine.contents_ = std::make_shared<Contents>(std::move(container), contents_->path);
    return affine;
}

const std::string& ModelFile::title() const { return contents_->config.name; }
bool ModelFile::synthetic() const { return title().starts_with("Synthetic DeepSeek"); }
int ModelFile::vocabulary() const { return contents_->config.vocabulary; }
int ModelFile::max_context() const { return contents_->config.max_context; }
int ModelFile::first_selecting_position() const { return 4 * contents_->config.index_top_k + 3; }

text::Checkpoint ModelFile::checkpoint() const {
    return text::detect_checkpoint(contents_->container.metadata, contents_->path);
}

text::Tokenizer ModelFile::make_tokenizer() const {
    text::Tokenizer tokenizer(contents_->container.metadata);
    if (tokenizer.size() != vocabulary())
        refuse("the tokenizer has {} tokens, but the model has {}", tokenizer.size(), vocabulary());
    return tokenizer;
}

void ModelFile::check_tokens(std::span<const Token> tokens) const {
    for (size_t i = 0; i < tokens.size(); ++i)
        if (tokens[i] < 0 || tokens[i] >= vocabulary())
            refuse("token id {} at position {} is out of range: the vocabulary has {} tokens", tokens[i], i,
                   vocabulary());
}

uint64_t ModelFile::bytes_per_token(int position, std::optional<int> routes) const {
    const auto bytes = [](std::initializer_list<models::TensorRef> tensors) {
        uint64_t sum = 0;
        for (const models::TensorRef tensor : tensors) sum += tensor != nullptr ? tensor->bytes : 0;
        return sum;
    };
    const auto mix = [&](const models::MixTensors& of) { return bytes({of.fn, of.base, of.scale, of.norm}); };
    const auto compressor = [&](const models::CompressorTensors& of) { return bytes({of.kv, of.gate, of.norm}); };
    const auto mlp = [&](const models::MlpTensors& of) { return bytes({of.gate, of.up, of.down}); };

    // Tables of which a token reads one row are left out.
    const models::Config& config = contents_->config;
    uint64_t total = mix(contents_->tensors.output_mix) + bytes({contents_->tensors.output});
    for (const models::LayerTensors& layer : contents_->tensors.layers) {
        total += mix(layer.attention_mix) + compressor(layer.compressor) + compressor(layer.index_compressor);
        total += bytes({layer.q_a, layer.q_a_norm, layer.q_b, layer.kv, layer.kv_norm, layer.output_a, layer.output_b});
        if (position >= first_selecting_position()) total += bytes({layer.index_q_b, layer.index_proj});
        total += mix(layer.ffn_mix) + bytes({layer.router}) + mlp(layer.shared);
        total += mlp(layer.experts) / config.experts * routes.value_or(config.experts_used);
    }
    return total;
}

}  // namespace tandem::engine

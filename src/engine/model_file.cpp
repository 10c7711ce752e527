#include "tandem/engine/model_file.h"

#include "base/error.h"
#include "engine/internals.h"
#include "models/affine.h"
#include "models/names.h"
#include "models/registry.h"

namespace tandem::engine {
namespace {

gguf::Container with_codebooks(gguf::Container container) {
    models::family_of(container).add_codebooks(container);
    return container;
}

}  // namespace

ModelFile::Contents::Contents(gguf::Container opened, std::filesystem::path from)
    : container(with_codebooks(std::move(opened))),
      path(std::move(from)),
      architecture(models::open_architecture(container)) {}

ModelFile::ModelFile(std::string_view name) {
    const std::string local = models::resolve_name(name, {});
    contents_ = std::make_shared<Contents>(models::open_model(local), models::is_synthetic(local) ? "" : local);
}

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

const std::string& ModelFile::title() const { return contents_->architecture->dimensions().name; }
bool ModelFile::synthetic() const {
    return title().starts_with("Synthetic ") && title().find(", seed ") != std::string::npos;
}
int ModelFile::vocabulary() const { return contents_->architecture->dimensions().vocabulary; }
int ModelFile::max_context() const { return contents_->architecture->dimensions().max_context; }
int ModelFile::first_selecting_position() const {
    return contents_->architecture->first_selecting_position().value_or(max_context());
}

text::Checkpoint ModelFile::checkpoint() const {
    return text::detect_checkpoint(contents_->container.metadata, contents_->path);
}

std::optional<std::string> ModelFile::checkpoint_guess() const {
    return text::checkpoint_guess(contents_->container.metadata, contents_->path);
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
    const models::Architecture& model = *contents_->architecture;
    return model.bytes_per_token(position, routes.value_or(model.dimensions().experts_used));
}

}  // namespace tandem::engine

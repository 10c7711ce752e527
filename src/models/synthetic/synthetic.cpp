#include "models/synthetic/synthetic.h"

#include "base/program.h"
#include "models/codebooks.h"
#include "models/deepseek4/synthetic/shape.h"
#include "models/deepseek4/synthetic/vocabulary.h"
#include "models/deepseek4/synthetic/weights.h"

namespace tandem::models {
namespace {

constexpr std::string_view kPrefix = "synthetic:";

}  // namespace

gguf::Container make_synthetic(const SyntheticOptions& options) {
    synthetic::Shape shape = synthetic::shape_of(options);
    const synthetic::Vocabulary vocabulary = options.tokenizer ? synthetic::borrow_vocabulary(*options.tokenizer)
                                                               : synthetic::make_vocabulary(shape.vocabulary);
    shape.vocabulary = static_cast<uint32_t>(vocabulary.special.size());

    gguf::Container model;
    model.metadata = synthetic::describe(shape);
    for (const auto& [key, value] : vocabulary.keys.entries()) model.metadata.set(key, value);
    model.tensors = synthetic::make_weights(shape, vocabulary.special);
    embed_codebooks(model);
    return model;
}

bool is_synthetic(std::string_view name) { return name.starts_with(kPrefix); }

gguf::Container open_model(std::string_view name) {
    if (name == "mini") return gguf::open(installed_model("mini.gguf"));
    if (!is_synthetic(name)) return gguf::open(name);
    name.remove_prefix(kPrefix.size());
    const size_t colon = name.find(':');
    return make_synthetic({.preset = std::string(name.substr(0, colon)),
                           .types = std::string(colon != std::string_view::npos ? name.substr(colon + 1) : "")});
}

}  // namespace tandem::models

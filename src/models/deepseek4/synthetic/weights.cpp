#include "models/deepseek4/synthetic/weights.h"

#include <string>

#include "models/deepseek4/codebooks.h"
#include "models/deepseek4/synthetic/layer_builder.h"
#include "models/deepseek4/synthetic/vocabulary.h"

namespace tandem::models::deepseek4 {
namespace {

// Lists the tensors in the order of the file.
class Builder : LayerBuilder {
public:
    explicit Builder(const Shape& shape) : LayerBuilder(shape) {}

    std::vector<gguf::Tensor> build(const std::vector<bool>& special_tokens) && {
        embedding();
        for (uint32_t layer = 0; layer < shape_.layers; ++layer) {
            const std::string block = "blk." + std::to_string(layer) + ".";
            hyper_connection(block + "hc_attn");
            attention(block, Shape::ratio(layer));
            hyper_connection(block + "hc_ffn");
            feed_forward(block, layer);
        }
        output(special_tokens);
        return finish();
    }

private:
    void compressor(const std::string& prefix, uint32_t ratio, uint64_t pooled_width, double gain) {
        const uint64_t outputs = ratio == 4 ? 2 * pooled_width : pooled_width;
        random(prefix + "_ape.weight", types_.mixing, {outputs, ratio}, 1.5);
        matrix(prefix + "_kv.weight", types_.minor, {shape_.width, outputs}, 1.0);
        matrix(prefix + "_gate.weight", types_.minor, {shape_.width, outputs}, 1.0);
        key_norm(prefix + "_norm.weight", pooled_width, gain);
    }

    void attention(const std::string& block, uint32_t ratio) {
        attention_with_window(block, 0.5, ratio != 0);
        // Ratio-128 rows are few, so they get larger norms to win a share of the attention.
        if (ratio != 0) compressor(block + "attn_compressor", ratio, head_width, ratio == 4 ? 0.875 : 1.25);
        if (ratio == 4) {
            index_queries(block);
            compressor(block + "indexer_compressor", ratio, index_width, 1.0);
        }
    }

    void output(const std::vector<bool>& special_tokens) {
        matrix("output_hc_fn.weight", types_.mixing, {streams * shape_.width, streams}, 1.0);
        vector("output_hc_base.weight", streams, 0.5, [](uint64_t i) { return i == 1 ? 1.0 : -1.0; });
        vector("output_hc_scale.weight", 1, 0.05, constant(1.3));
        norm("output_norm.weight", shape_.width);
        head("output.weight", types_.output, shape_.width, 3.0, special_tokens);
    }
};

}  // namespace

gguf::Container make_synthetic_model(const SyntheticOptions& options) {
    Shape shape = shape_of(options, preset_shape(options.preset));
    const synthetic::Vocabulary vocabulary = options.tokenizer ? synthetic::read_vocabulary(*options.tokenizer)
                                                               : make_vocabulary(shape.vocabulary, Version::V4);
    shape.vocabulary = static_cast<uint32_t>(vocabulary.special.size());

    gguf::Container model;
    model.metadata = describe(shape);
    for (const auto& [key, value] : vocabulary.keys.entries()) model.metadata.set(key, value);
    model.tensors = Builder(shape).build(vocabulary.special);
    embed_codebooks(model);
    return model;
}

}  // namespace tandem::models::deepseek4

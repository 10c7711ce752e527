// The random tensors that synthetic models of V4 and V4.1 share.
#pragma once

#include "models/deepseek4/synthetic/shape.h"
#include "models/synthetic/builder.h"

namespace tandem::models::deepseek4 {

// `block` is a layer's prefix, as in "blk.3.".
class LayerBuilder : protected synthetic::TensorBuilder {
protected:
    // The unit of everything added to the residual streams. It keeps block scales clear of binary16 underflow.
    static constexpr double residual_unit = 16.0;
    static constexpr uint64_t streams = stream_count;

    explicit LayerBuilder(const Shape& shape) : TensorBuilder(shape.seed), shape_(shape), types_(shape.types) {}

    static auto constant(double value) {
        return [value](uint64_t) { return value; };
    }

    void embedding();
    void key_norm(const std::string& name, uint64_t size, double gain);
    void hyper_connection(const std::string& prefix);
    // All of attention but the compressors and the indexer.
    void attention_with_window(const std::string& block, double query_gain, bool has_history);
    void index_queries(const std::string& block);
    void feed_forward(const std::string& block, uint32_t layer);

    const Shape& shape_;
    const TypeMix& types_;

private:
    void mlp(const std::string& block, uint32_t layer, bool routed, bool hot);
};

}  // namespace tandem::models::deepseek4

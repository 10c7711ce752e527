// Finds a model's tensors by name, checks the shape and type that their role calls for, and adds them to its list of
// weights.
#pragma once

#include <string>
#include <string_view>

#include "formats/gguf/container.h"
#include "models/weights.h"

namespace tandem::models {

// The three matrices of a gated MLP, or of all routed experts of a layer.
struct MlpTensors {
    MatrixRef gate, up, down;
};

class Finder {
public:
    using Shape = std::initializer_list<int>;
    // Returns null for a tensor that is absent. A model whose converters disagree on names has its own.
    using Search = const gguf::Tensor* (*)(const gguf::Container& file, std::string_view name);

    Finder(const gguf::Container& file, WeightList& list, Search search = nullptr)
        : file_(&file), list_(&list), search_(search) {}

    // Each returns a finder that differs in one respect.
    [[nodiscard]] Finder in_layer(int layer, std::string prefix) const;
    [[nodiscard]] Finder under(std::string_view prefix) const;
    [[nodiscard]] Finder read_from(int position) const;  // see WeightSpec
    [[nodiscard]] Finder as(std::string role) const;     // in place of the role that follows from the name

    // Each refuses a tensor that is missing, or that has the wrong shape or type.
    [[nodiscard]] MatrixRef matrix(std::string_view name, Shape shape) const;
    // A token looks up one of its rows.
    [[nodiscard]] MatrixRef embedding(std::string_view name, Shape shape) const;
    // ffn_gate_exps, ffn_up_exps and ffn_down_exps.
    [[nodiscard]] MlpTensors experts(int width, int expert_width, int count) const;
    // These two are stored as float32, whatever the file's type. The vector's values are multiplied by `scale`.
    [[nodiscard]] VectorRef vector(std::string_view name, int size, float scale = 1) const;
    [[nodiscard]] VectorRef float_matrix(std::string_view name, Shape shape) const;
    // The elementwise product of two such matrices.
    [[nodiscard]] VectorRef product(std::string_view name, std::string_view other, Shape shape) const;
    // Only the first `kept` entries of each row are stored.
    [[nodiscard]] ArrayRef<int32_t> integer_table(std::string_view name, Shape shape, int kept) const;

    // Adds values that are in no file.
    [[nodiscard]] ArrayRef<uint64_t> constants(std::vector<uint64_t> values) const;

private:
    [[nodiscard]] const gguf::Tensor& shaped(std::string_view name, Shape shape) const;
    [[nodiscard]] const gguf::Tensor& weights(std::string_view name, Shape shape) const;
    [[nodiscard]] VectorRef floats(const gguf::Tensor& tensor, std::string_view name, float scale) const;
    [[nodiscard]] WeightRef add(std::string_view name, WeightSpec spec) const;

    const gguf::Container* file_;
    WeightList* list_;
    Search search_;
    int layer_ = WeightSpec::no_layer, read_from_ = 0;
    std::string layer_prefix_, prefix_, role_;
};

}  // namespace tandem::models

// Finding and checking tensors by name, for a model's file and a drafter's.
#pragma once

#include <numeric>
#include <string>

#include "base/error.h"
#include "models/deepseek4/tensors.h"

namespace tandem::models {

// Finds the tensors under one prefix by name, and checks the shape and type that their role calls for.
class Finder {
public:
    using Shape = std::initializer_list<int>;
    using TensorType = gguf::TensorType;

    Finder(const gguf::Container& file, std::string prefix) : file_(file), prefix_(std::move(prefix)) {}

    [[nodiscard]] Finder under(std::string_view prefix) const { return {file_, prefix_ + std::string(prefix)}; }

    [[nodiscard]] TensorRef matrix(std::string_view name, Shape shape) const {
        const TensorRef tensor = shaped(name, shape);
        return typed(tensor, tensor->type != TensorType::I32, "a float or quantised type");
    }

    [[nodiscard]] TensorRef vector(std::string_view name, int size) const {
        const TensorRef tensor = shaped(name, {size});
        const TensorType type = tensor->type;
        return typed(tensor, type == TensorType::F32 || type == TensorType::F16 || type == TensorType::BF16,
                     "F32, F16 or BF16");
    }

    [[nodiscard]] TensorRef table(std::string_view name, Shape shape) const {
        const TensorRef tensor = shaped(name, shape);
        return typed(tensor, tensor->type == TensorType::I32, "I32");
    }

private:
    [[nodiscard]] TensorRef shaped(std::string_view name, Shape shape) const {
        const std::string full_name = prefix_ + std::string(name);
        const TensorRef tensor = find_tensor(file_, full_name);
        if (tensor == nullptr) refuse("the model lacks the tensor {}", full_name);
        const std::vector<uint64_t> dims(shape.begin(), shape.end());
        // A matrix's rows may be given as groups of rows, and a single row as a vector.
        const std::vector<uint64_t>& given = tensor->dims;
        const bool same_rows =
            dims.size() == 2 && given.size() <= 3 && given[0] == dims[0] &&
            std::accumulate(given.begin() + 1, given.end(), uint64_t{1}, std::multiplies()) == dims[1];
        if (given != dims && !same_rows) {
            refuse("the tensor {} has the shape {}, but the model's sizes call for {}", full_name,
                   gguf::format_shape(tensor->dims), gguf::format_shape(dims));
        }
        return tensor;
    }

    static TensorRef typed(TensorRef tensor, bool fits, const char* wanted) {
        if (!fits)
            refuse("the tensor {} has the type {}, but needs {}", tensor->name, size_of(tensor->type).name, wanted);
        return tensor;
    }

    const gguf::Container& file_;
    std::string prefix_;
};

LayerTensors find_layer(const Finder& find, const Config& config, const LayerConfig& layer);
MixTensors find_output_mix(const Finder& find, std::string_view prefix, std::string_view norm, int width);

}  // namespace tandem::models

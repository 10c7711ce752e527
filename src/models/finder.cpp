#include "models/finder.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "formats/quant/dequantise.h"

namespace tandem::models {
namespace {

using gguf::TensorType;

uint64_t product_of(std::span<const uint64_t> dims) {
    return std::accumulate(dims.begin(), dims.end(), uint64_t{1}, std::multiplies());
}

void check_type(const gguf::Tensor& tensor, bool fits, const char* wanted) {
    if (!fits) refuse("the tensor {} has the type {}, but needs {}", tensor.name, size_of(tensor.type).name, wanted);
}

}  // namespace

Finder Finder::in_layer(int layer, std::string prefix) const {
    Finder other = *this;
    other.layer_ = layer;
    other.layer_prefix_ = std::move(prefix);
    return other;
}

Finder Finder::under(std::string_view prefix) const {
    Finder other = *this;
    other.prefix_ += prefix;
    return other;
}

Finder Finder::read_from(int position) const {
    Finder other = *this;
    other.read_from_ = position;
    return other;
}

Finder Finder::as(std::string role) const {
    Finder other = *this;
    other.role_ = std::move(role);
    return other;
}

const gguf::Tensor& Finder::shaped(std::string_view name, Shape shape) const {
    const std::string full_name = layer_prefix_ + prefix_ + std::string(name);
    const gguf::Tensor* tensor = search_ != nullptr ? search_(*file_, full_name) : file_->find(full_name);
    if (tensor == nullptr) refuse("the model lacks the tensor {}", full_name);
    const std::vector<uint64_t> dims(shape.begin(), shape.end());
    // A matrix's rows may be given as groups of rows, and a single row as a vector.
    const std::vector<uint64_t>& given = tensor->dims;
    const bool same_rows = dims.size() == 2 && given.size() <= 3 && given[0] == dims[0] &&
                           product_of(std::span(given).subspan(1)) == dims[1];
    if (given != dims && !same_rows) {
        refuse("the tensor {} has the shape {}, but the model's sizes call for {}", full_name,
               gguf::format_shape(given), gguf::format_shape(dims));
    }
    return *tensor;
}

const gguf::Tensor& Finder::weights(std::string_view name, Shape shape) const {
    const gguf::Tensor& tensor = shaped(name, shape);
    check_type(tensor, gguf::holds_weights(tensor.type), "a float or quantised type");
    return tensor;
}

WeightRef Finder::add(std::string_view name, WeightSpec spec) const {
    spec.role = role_.empty() ? prefix_ + std::string(name.substr(0, name.rfind(".weight"))) : role_;
    spec.layer = layer_;
    spec.read_from = std::max(spec.read_from, read_from_);
    list_->push_back(std::move(spec));
    return {int(list_->size()) - 1, list_->back().tensor};
}

MatrixRef Finder::matrix(std::string_view name, Shape shape) const {
    return {add(name, {.tensor = &weights(name, shape), .use = ops::Use::Product})};
}

MatrixRef Finder::embedding(std::string_view name, Shape shape) const {
    return {add(name, {.tensor = &weights(name, shape), .read_from = WeightSpec::never, .use = ops::Use::Lookup})};
}

MlpTensors Finder::experts(int width, int expert_width, int count) const {
    const auto part = [&](std::string_view name, int inputs, int outputs) {
        return MatrixRef{add(name, {.tensor = &weights(name, {inputs, outputs, count}), .use = ops::Use::Experts})};
    };
    return {part("ffn_gate_exps.weight", width, expert_width), part("ffn_up_exps.weight", width, expert_width),
            part("ffn_down_exps.weight", expert_width, width)};
}

VectorRef Finder::floats(const gguf::Tensor& tensor, std::string_view name, float scale) const {
    const auto fill = [&tensor, scale](std::span<std::byte> out) {
        std::vector<float> values = quant::dequantise(tensor);
        for (float& value : values) value *= scale;
        std::memcpy(out.data(), values.data(), out.size());
    };
    return {add(name, {.tensor = &tensor, .array_bytes = product_of(tensor.dims) * sizeof(float), .fill_array = fill})};
}

VectorRef Finder::vector(std::string_view name, int size, float scale) const {
    const gguf::Tensor& tensor = shaped(name, {size});
    const TensorType type = tensor.type;
    check_type(tensor, type == TensorType::F32 || type == TensorType::F16 || type == TensorType::BF16,
               "F32, F16 or BF16");
    return floats(tensor, name, scale);
}

VectorRef Finder::float_matrix(std::string_view name, Shape shape) const {
    return floats(weights(name, shape), name, 1);
}

VectorRef Finder::product(std::string_view name, std::string_view other, Shape shape) const {
    const gguf::Tensor &first = weights(name, shape), &second = weights(other, shape);
    const auto fill = [&first, &second](std::span<std::byte> out) {
        std::vector<float> values = quant::dequantise(first);
        std::ranges::transform(values, quant::dequantise(second), values.begin(), std::multiplies());
        std::memcpy(out.data(), values.data(), out.size());
    };
    return {add(name, {.tensor = &first, .array_bytes = product_of(first.dims) * sizeof(float), .fill_array = fill})};
}

ArrayRef<int32_t> Finder::integer_table(std::string_view name, Shape shape, int kept) const {
    const gguf::Tensor& tensor = shaped(name, shape);
    check_type(tensor, tensor.type == TensorType::I32, "I32");
    const size_t file_row = tensor.dims[0] * sizeof(int32_t), kept_row = kept * sizeof(int32_t);
    const size_t rows = product_of(std::span(tensor.dims).subspan(1));
    const auto fill = [=, &tensor](std::span<std::byte> out) {
        std::vector<std::byte> all(tensor.bytes);
        tensor.read(0, all);
        for (size_t row = 0; row < rows; ++row) std::memcpy(&out[row * kept_row], &all[row * file_row], kept_row);
    };
    return {add(
        name, {.tensor = &tensor, .read_from = WeightSpec::never, .array_bytes = rows * kept_row, .fill_array = fill})};
}

ArrayRef<uint64_t> Finder::constants(std::vector<uint64_t> values) const {
    const size_t bytes = std::span(values).size_bytes();
    auto fill = [values = std::move(values)](std::span<std::byte> out) {
        std::memcpy(out.data(), values.data(), out.size());
    };
    return {add("constants", {.read_from = WeightSpec::never, .array_bytes = bytes, .fill_array = std::move(fill)})};
}

}  // namespace tandem::models

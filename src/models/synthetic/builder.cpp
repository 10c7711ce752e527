#include "models/synthetic/builder.h"

#include "base/error.h"
#include "formats/quant/types.h"
#include "models/synthetic/numbers.h"
#include "models/synthetic/random_blocks.h"

namespace tandem::models::synthetic {

uint64_t TensorBuilder::key(const std::string& name) const { return stream_key(seed_, name); }

void TensorBuilder::add(const std::string& name, gguf::TensorType type, const Dims& dims, Generator generator) {
    tensors_.push_back(generated_tensor(name, type, dims, std::move(generator)));
}

void TensorBuilder::random(const std::string& name, gguf::TensorType type, const Dims& dims, double sigma) {
    if (gguf::codebook_levels(type) == 0) return add(name, type, dims, random_weights(type, key(name), sigma));
    add(name, type, dims, random_mixed_blocks(type, key(name), sigma, dims[0] * dims[1]));
    tensors_.back().codebooks = random_codebooks(type, key(name), dims.size() > 2 ? dims[2] : 1);
}

void TensorBuilder::matrix(const std::string& name, gguf::TensorType type, const Dims& dims, double gain) {
    random(name, type, dims, gain / fixed_root(dims[0]));
}

void TensorBuilder::head(const std::string& name, gguf::TensorType type, uint64_t width, double gain,
                         const std::vector<bool>& special_tokens) {
    Generator weights = random_weights(type, key(name), gain / fixed_root(width));
    add(name, type, {width, special_tokens.size()},
        with_zero_rows(std::move(weights), gguf::row_bytes(type, width), special_tokens));
}

void TensorBuilder::vector(const std::string& name, uint64_t size, double sigma, std::function<double(uint64_t)> mean) {
    add(name, gguf::TensorType::F32, {size}, random_vector(key(name), sigma, std::move(mean)));
}

void TensorBuilder::norm(const std::string& name, uint64_t size, double gain) {
    vector(name, size, 0.25 * gain, [gain](uint64_t) { return gain; });
}

void replace_size(uint32_t& size, std::optional<int> wanted, const char* what, int low, int high) {
    if (!wanted) return;
    if (*wanted < low || *wanted > high)
        refuse("a synthetic model's {} must be from {} to {}, not {}", what, low, high, *wanted);
    size = *wanted;
}

std::string folded_name(std::string_view name) {
    std::string folded(name);
    for (char& c : folded) c = c == '_' ? '-' : c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c;
    return folded;
}

std::optional<gguf::TensorType> single_type(std::string_view name) {
    for (const gguf::TensorType type : quant::AllTypes::ids)
        if (folded_name(name) == "all-" + folded_name(gguf::size_of(type).name)) return type;
    return std::nullopt;
}

}  // namespace tandem::models::synthetic

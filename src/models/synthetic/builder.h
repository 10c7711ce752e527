// Collects the random tensors of a synthetic model, in the order of its file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/synthetic/generator.h"

namespace tandem::models::synthetic {

class TensorBuilder {
public:
    using Dims = std::vector<uint64_t>;

    explicit TensorBuilder(uint64_t seed) : seed_(seed) {}

    // Each tensor's random numbers depend only on the seed and its name.
    [[nodiscard]] uint64_t key(const std::string& name) const;

    void add(const std::string& name, gguf::TensorType type, const Dims& dims, Generator generator);
    void random(const std::string& name, gguf::TensorType type, const Dims& dims, double sigma);
    // The matrix maps an input of RMS 1 to an output of RMS `gain`.
    void matrix(const std::string& name, gguf::TensorType type, const Dims& dims, double gain);
    // The same for an output head. Special tokens get the logit 0, so that greedy decoding never ends early.
    void head(const std::string& name, gguf::TensorType type, uint64_t width, double gain,
              const std::vector<bool>& special_tokens);
    void vector(const std::string& name, uint64_t size, double sigma, std::function<double(uint64_t)> mean);
    void norm(const std::string& name, uint64_t size, double gain = 1);

    [[nodiscard]] std::vector<gguf::Tensor> finish() { return std::move(tensors_); }

private:
    uint64_t seed_;
    std::vector<gguf::Tensor> tensors_;
};

// Replaces a preset's size with the user's, if there is one. Refuses one out of range.
void replace_size(uint32_t& size, std::optional<int> wanted, const char* what, int low, int high);

// Lower case, with hyphens for underscores.
std::string folded_name(std::string_view name);
// The type that a name such as all-q5_k asks for, in any case.
std::optional<gguf::TensorType> single_type(std::string_view name);

}  // namespace tandem::models::synthetic

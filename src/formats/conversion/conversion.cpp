#include "formats/conversion/conversion.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json_file.h"
#include "formats/conversion/vocabulary.h"
#include "formats/gguf/writer.h"
#include "formats/quant/dequantise.h"
#include "formats/quant/quantise.h"
#include "formats/safetensors/checkpoint.h"

namespace tandem::conversion {
namespace {

using gguf::TensorType;

// A thread converts about this many weights at a time, which keeps its buffers in the L2 cache.
constexpr uint64_t batch_weights = 1 << 16;

// Implements `read` for a converted tensor.
struct RowConverter {
    gguf::Tensor source;
    TensorRecipe recipe;
    TensorType type;
    uint64_t bytes;

    void operator()(uint64_t offset, std::span<std::byte> out) const {
        gguf::check_range(recipe.name, bytes, offset, out.size());
        const uint64_t width = recipe.dims[0];
        const uint64_t source_row_bytes = row_bytes(source.type, width), out_row_bytes = row_bytes(type, width);
        std::vector<std::byte> stored, encoded;
        std::vector<float> weights;
        while (!out.empty()) {
            const uint64_t row = offset / out_row_bytes, skipped = offset % out_row_bytes;
            const uint64_t rows = consecutive_rows(row, (skipped + out.size() - 1) / out_row_bytes + 1);
            stored.resize(rows * source_row_bytes);
            weights.resize(rows * width);
            encoded.resize(rows * out_row_bytes);
            source.read(recipe.source_row(row) * source_row_bytes, stored);
            quant::dequantise(source.type, stored.data(), weights);
            if (!quant::quantise(type, weights, encoded.data()))
                refuse("the tensor {} has a weight that is not finite", printable(source.name));
            const uint64_t count = std::min(encoded.size() - skipped, out.size());
            std::copy_n(&encoded[skipped], count, out.begin());
            out = out.subspan(count);
            offset += count;
        }
    }

    // Returns how many of the `wanted` rows from `row` on are adjacent in the source too, so that one read gets them.
    [[nodiscard]] uint64_t consecutive_rows(uint64_t row, uint64_t wanted) const {
        const uint64_t most = std::min(wanted, batch_weights / recipe.dims[0]), first = recipe.source_row(row);
        uint64_t rows = 1;
        while (rows < most && recipe.source_row(row + rows) == first + rows) ++rows;
        return rows;
    }
};

// Checkpoints list the contiguous dimension last, and messages about them follow suit.
std::string checkpoint_shape(std::vector<uint64_t> dims) {
    std::ranges::reverse(dims);
    return gguf::format_shape(dims);
}

gguf::Tensor converted_tensor(const TensorRecipe& recipe, const gguf::Tensor& source, TensorType matrix_type) {
    if (source.dims != recipe.source_dims)
        refuse("the tensor {} has the shape {}, but {} implies {}", printable(source.name),
               checkpoint_shape(source.dims), safetensors::config_file, checkpoint_shape(recipe.source_dims));
    const TensorType type = recipe.stays_f32 ? TensorType::F32 : matrix_type;
    const uint64_t bytes = gguf::tensor_bytes(recipe.name, type, recipe.dims);
    return {recipe.name, type, recipe.dims, bytes, nullptr, RowConverter{source, recipe, type, bytes}};
}

}  // namespace

TensorType parse_type(std::string_view name) {
    if (name == "q8_0" || name == "Q8_0") return TensorType::Q8_0;
    if (name == "bf16" || name == "BF16") return TensorType::BF16;
    refuse("--type takes q8_0 or bf16, not '{}'", printable(name));
}

Conversion::Conversion(std::filesystem::path folder, MakeRecipe make_recipe) : folder_(std::move(folder)) {
    read_json_object(folder_ / safetensors::config_file, safetensors::max_text_file_bytes,
                     [&](const JsonField& config) { recipe_ = make_recipe(config); });
    add_vocabulary(folder_, recipe_.vocabulary, recipe_.metadata);
}

gguf::Container Conversion::container(std::string_view title, TensorType type) const {
    constexpr uint32_t mostly_q8_0 = 7, mostly_bf16 = 32, quantisation_version = 2;  // as llama.cpp numbers them
    gguf::Container model;
    model.metadata = recipe_.metadata;
    model.metadata.set("general.type", "model");
    model.metadata.set("general.name", title);
    model.metadata.set("general.file_type", type == TensorType::Q8_0 ? mostly_q8_0 : mostly_bf16);
    model.metadata.set("general.quantization_version", quantisation_version);

    const std::map<std::string, gguf::Tensor> sources = safetensors::open_weights(folder_);
    std::set<std::string> known(recipe_.unused_sources.begin(), recipe_.unused_sources.end());
    for (const TensorRecipe& tensor : recipe_.tensors) {
        const auto source = sources.find(tensor.source);
        if (source == sources.end()) refuse("{} lacks the tensor {}", display_name(folder_), tensor.source);
        model.tensors.push_back(converted_tensor(tensor, source->second, type));
        known.insert(tensor.source);
    }
    for (const auto& [name, source] : sources)
        if (!known.contains(name))
            refuse("{} has the tensor {}, which its architecture does not", display_name(folder_), printable(name));
    return model;
}

uint64_t write(const gguf::Container& converted, const std::filesystem::path& path, const Reporter& reporter) {
    const auto progress = [&](uint64_t done, uint64_t total) {
        reporter.poll();
        reporter.progress("converting", done, total);
    };
    return gguf::write(converted, path, {.progress = progress});
}

}  // namespace tandem::conversion

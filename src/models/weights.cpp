#include "models/weights.h"

#include <utility>

#include "ops/codebooks.h"

namespace tandem::models {

using ops::Use;

Weights::Weights(std::span<const WeightSpec> list, const ops::DeviceSpec& device, ops::Arena& arena, bool divided)
    : list_(list), device_(device) {
    for (const WeightSpec& spec : list) {
        Placed& placed = placed_.emplace_back();
        if (!spec.use) {
            placed.memory = arena.take(spec.array_bytes);
            continue;
        }
        const gguf::Tensor& tensor = *spec.tensor;
        const auto dimension = [&](size_t i) { return i < tensor.dims.size() ? int(tensor.dims[i]) : 1; };
        ops::Matrix& matrix = placed.matrix;
        matrix = {tensor.mapped, tensor.type, dimension(0), dimension(1), dimension(2), spec.role.c_str()};
        if (spec.use != Use::Experts) matrix.outputs *= std::exchange(matrix.count, 1);
        // This also refuses a shape that the device cannot run, whoever holds the matrix.
        const size_t bytes = device.stored_bytes(tensor, *spec.use);
        if (spec.use == Use::Experts && divided) continue;
        if (bytes > 0)
            matrix.data = placed.memory = arena.take(bytes);
        else
            mapped_files_.insert(tensor.file);
        if (gguf::codebook_levels(tensor.type) > 0)
            matrix.codebooks = placed.codebooks = arena.take<quant::Codebooks>(matrix.count);
    }
}

void Weights::load(ops::Backend& backend, const device::Progress& progress) const {
    std::vector<ops::WeightLoad> matrices;
    std::vector<std::byte> array;
    for (size_t i = 0; i < list_.size(); ++i) {
        const WeightSpec& spec = list_[i];
        const Placed& placed = placed_[i];
        if (placed.codebooks != nullptr) ops::upload_codebooks(backend, *spec.tensor, placed.codebooks);
        if (!spec.use) {
            array.resize(spec.array_bytes);
            spec.fill_array(array);
            backend.upload(placed.memory, array.data(), array.size());
        } else if (placed.memory != nullptr) {
            matrices.push_back({spec.tensor, *spec.use, placed.memory});
        }
    }
    backend.load(matrices, progress);
}

unsigned Weights::input_forms(std::initializer_list<MatrixRef> matrices, bool approximate) const {
    unsigned forms = 0;
    for (const MatrixRef matrix : matrices) {
        if (!matrix) continue;
        const Use use = *list_[matrix.index].use;
        forms |= approximate && use == Use::Product ? device_.approximate_forms_for(matrix->type)
                                                    : device_.forms_for(matrix->type, use);
    }
    return forms;
}

}  // namespace tandem::models

// A model's weights: the one list that the planner, the loader, the self-test and the benchmark read, and their places
// in a back end's memory.
#pragma once

#include <climits>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ops/arena.h"
#include "ops/backend.h"

namespace tandem::models {

struct WeightSpec {
    static constexpr int no_layer = -1;
    static constexpr int never = INT_MAX;

    const gguf::Tensor* tensor = nullptr;  // null for values that are computed, such as RoPE frequencies
    std::string role{};                    // names it in profiles and messages, as in "attn_q"
    int layer = no_layer;
    // The first position at which decode reads all of it. A table of which a token reads one row has `never`.
    int read_from = 0;

    // A matrix is stored in the back end's own layout for this use.
    std::optional<ops::Use> use{};
    // Anything else is an array that the host prepares, the same on every back end.
    size_t array_bytes = 0;
    std::function<void(std::span<std::byte>)> fill_array{};
};

using WeightList = std::vector<WeightSpec>;

// Names an entry of a WeightList. An empty one stands for a weight that a layer does not have.
struct WeightRef {
    int index = -1;
    const gguf::Tensor* tensor = nullptr;

    explicit operator bool() const { return index >= 0; }
    const gguf::Tensor* operator->() const { return tensor; }
};
struct MatrixRef : WeightRef {};
template <class T>
struct ArrayRef : WeightRef {};
using VectorRef = ArrayRef<float>;

// Gives every weight its place in an arena, without reading any. The list must outlive it.
class Weights {
public:
    // If `divided`, the routed experts belong to the owners, so here they have a shape and no data.
    Weights(std::span<const WeightSpec> list, const ops::DeviceSpec& device, ops::Arena& arena, bool divided);

    void load(ops::Backend& backend, const device::Progress& progress) const;
    // The files of the matrices that are used where they are mapped.
    [[nodiscard]] const std::set<const WatchedFile*>& mapped_files() const { return mapped_files_; }

    // An empty reference gives a matrix without outputs, or a null pointer.
    ops::Matrix operator[](MatrixRef matrix) const { return matrix ? placed_[matrix.index].matrix : ops::Matrix{}; }
    template <class T>
    const T* operator[](ArrayRef<T> array) const {
        return array ? reinterpret_cast<const T*>(placed_[array.index].memory) : nullptr;
    }

    // The set of ops::Form in which these matrices need their input. With `approximate` it also has what an
    // approximate GEMM needs.
    [[nodiscard]] unsigned input_forms(std::initializer_list<MatrixRef> matrices, bool approximate = false) const;

private:
    struct Placed {
        std::byte* memory = nullptr;  // null for a matrix that is used where it is mapped, or that the owners hold
        quant::Codebooks* codebooks = nullptr;
        ops::Matrix matrix{};
    };

    std::span<const WeightSpec> list_;
    const ops::DeviceSpec& device_;
    std::vector<Placed> placed_;
    std::set<const WatchedFile*> mapped_files_;
};

}  // namespace tandem::models

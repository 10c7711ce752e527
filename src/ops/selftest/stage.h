// The memory of one case on one back end. It goes through upload and download alone, since it may be a GPU's.
#pragma once

#include <functional>

#include "ops/backend.h"
#include "ops/core/operations.h"
#include "ops/selftest/inputs.h"
#include "ops/selftest/planes.h"

namespace tandem::selftest {

// As a float it is not a number, and so it spreads if an operation reads what it should not.
constexpr std::byte poison{0xff};

// The first `rows` rows of a case, in calls of `rows_per_call`.
struct Batching {
    int rows, rows_per_call;
};

// The rows of one call.
struct Slice {
    int first, count;

    template <class T>
    T* of(T* array, size_t width) const {
        return array != nullptr ? array + first * width : nullptr;
    }
    [[nodiscard]] ops::FloatRows of(ops::FloatRows rows) const { return {of(rows.data, rows.stride), rows.stride}; }
    [[nodiscard]] ops::Activations of(const ops::Activations& activations) const { return activations.from_row(first); }
};

using Call = std::function<void(Slice)>;

struct Result {
    Planes planes;
    std::vector<std::string> faults;  // stray writes, and forms that are not the rounding of their floats
};

// Gives floats, and every form that a product of this back end reads.
unsigned forms_in_use(const ops::Backend& device);

class Stage {
public:
    // `forms` are those of the output activations.
    Stage(ops::Backend& target, int rows, unsigned forms) : device(target), rows_(rows), forms_(forms) {}

    ops::Backend& device;

    // Inputs. Poison follows each, and fills the gaps between strided rows.
    std::byte* put_bytes(const void* from, size_t bytes);
    template <class T>
    T* put(const std::vector<T>& values) {
        return reinterpret_cast<T*>(put_bytes(values.data(), values.size() * sizeof(T)));
    }
    ops::FloatRows put_rows(const Floats& values, int width);
    ops::Activations put_activations(const Floats& values, int width, unsigned forms);
    ops::Matrix put_matrix(const Weights& weights, ops::Use use);

    // Outputs, with `width` values for each row of the case. Each run finds them poisoned, and gives them as planes.
    template <class T>
    T* output(const std::string& name, int width) {
        return reinterpret_cast<T*>(add_output({name, sizeof(T), decode<T>, size_t(width), size_t(width)}));
    }
    ops::FloatRows output_rows(const std::string& name, int width);
    ops::Activations output_activations(int width);
    // An output that each run finds with these values.
    float* state(const std::string& name, const Floats& values, int width);

    // These hooks serve memory that is not laid out by row.
    void before_run(std::function<void(Batching)> hook) { before_.push_back(std::move(hook)); }
    void after_run(std::function<void(Batching, Result&)> hook) { after_.push_back(std::move(hook)); }

    Result run(const Call& call, Batching batching);

private:
    struct Output {
        std::string name;
        size_t value_bytes;
        void (*to_floats)(const std::byte* from, std::span<float> to);
        size_t width, stride;
        std::vector<std::byte> initial = {};  // with one more row than the case has
        std::byte* data = nullptr;

        // The rows of a run, and the one after them, which must stay as it was.
        [[nodiscard]] size_t watched_bytes(int rows) const { return (rows + 1) * stride * value_bytes; }
    };

    template <class T>
    static void decode(const std::byte* from, std::span<float> to) {
        for (size_t i = 0; i < to.size(); ++i) to[i] = float(read_unaligned<T>(from + i * sizeof(T)));
    }
    std::byte* add_output(Output output);
    void read(const Output& output, int rows, Result& result);
    void check_forms(Result& result) const;

    int rows_;
    unsigned forms_;
    std::vector<device::Memory> memory_;
    std::vector<Output> outputs_;
    std::vector<std::function<void(Batching)>> before_;
    std::vector<std::function<void(Batching, Result&)>> after_;
};

}  // namespace tandem::selftest

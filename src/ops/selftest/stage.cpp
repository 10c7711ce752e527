#include "ops/selftest/stage.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/quant/dequantise.h"
#include "ops/core/cases/transcription.h"

namespace tandem::selftest {
namespace {

using namespace ops;

// The memory is aligned no better than the interface promises.
int padded_stride(int width) { return round_up(width, 8) + 4; }

template <class T>
T* put_plane(Stage& stage, const Planes& planes, const char* name) {
    const Plane* plane = find_plane(planes, name);
    return plane != nullptr ? stage.put(std::vector<T>(plane->values.begin(), plane->values.end())) : nullptr;
}

}  // namespace

unsigned forms_in_use(const Backend& device) {
    unsigned forms = floats;
    for (const TensorType type : weight_types)
        forms |= device.forms_for(type, Use::Product) | device.forms_for(type, Use::Experts);
    return forms;
}

std::byte* Stage::put_bytes(const void* from, size_t bytes) {
    const std::vector<std::byte> tail(256, poison);
    std::byte* data = memory_.emplace_back(device.allocate(bytes + tail.size())).get();
    if (bytes > 0) device.upload(data, from, bytes);
    device.upload(data + bytes, tail.data(), tail.size());
    return data;
}

FloatRows Stage::put_rows(const Floats& values, int width) {
    const int stride = padded_stride(width);
    const size_t rows = values.size() / width;
    Floats spread(rows * stride, float_of(~0U));
    for (size_t row = 0; row < rows; ++row) std::copy_n(&values[row * width], width, &spread[row * stride]);
    return {put(spread), stride};
}

Activations Stage::put_activations(const Floats& values, int width, unsigned forms) {
    const Planes planes = round_to_forms(values, width, forms);
    return {width,
            put_plane<float>(*this, planes, "values"),
            put_plane<uint16_t>(*this, planes, "half_values"),
            put_plane<uint16_t>(*this, planes, "bfloat_values"),
            {put_plane<int8_t>(*this, planes, "by_32.codes"), put_plane<float>(*this, planes, "by_32.scales")},
            {put_plane<int8_t>(*this, planes, "by_256.codes"), put_plane<float>(*this, planes, "by_256.scales"),
             put_plane<int16_t>(*this, planes, "by_256.sums")}};
}

Matrix Stage::put_matrix(const Weights& weights, Use use) {
    const gguf::Tensor tensor = weights.tensor();
    std::byte* stored = put(std::vector<std::byte>(device.stored_bytes(tensor, use), poison));
    const WeightLoad load{&tensor, use, stored};
    device.load({&load, 1}, [](uint64_t, uint64_t) {});
    Matrix matrix{stored, weights.type, weights.inputs, weights.outputs, weights.count, "a case's matrix"};
    if (!weights.codebooks.empty()) matrix.codebooks = put(quant::codebooks_of(tensor));
    return matrix;
}

std::byte* Stage::add_output(Output output) {
    output.initial.resize(output.watched_bytes(rows_), poison);
    output.data = put(output.initial);
    return outputs_.emplace_back(std::move(output)).data;
}

FloatRows Stage::output_rows(const std::string& name, int width) {
    const int stride = padded_stride(width);
    return {reinterpret_cast<float*>(add_output({name, sizeof(float), decode<float>, size_t(width), size_t(stride)})),
            stride};
}

Activations Stage::output_activations(int width) {
    Activations activations;
    activations.width = width;
    if ((forms_ & floats) != 0) activations.values = output<float>("values", width);
    if ((forms_ & halves) != 0) activations.half_values = output<uint16_t>("half_values", width);
    if ((forms_ & bfloats) != 0) activations.bfloat_values = output<uint16_t>("bfloat_values", width);
    if ((forms_ & int8_by_32) != 0)
        activations.by_32 = {output<int8_t>("by_32.codes", width), output<float>("by_32.scales", width / 32)};
    if ((forms_ & int8_by_256) != 0)
        activations.by_256 = {output<int8_t>("by_256.codes", width), output<float>("by_256.scales", width / 256),
                              output<int16_t>("by_256.sums", width / 16)};
    return activations;
}

float* Stage::state(const std::string& name, const Floats& values, int width) {
    const auto bytes = std::as_bytes(std::span(values));
    return reinterpret_cast<float*>(
        add_output({name, sizeof(float), decode<float>, size_t(width), size_t(width), {bytes.begin(), bytes.end()}}));
}

void Stage::read(const Output& output, int rows, Result& result) {
    std::vector<std::byte> bytes(output.watched_bytes(rows));
    device.download(bytes.data(), output.data, bytes.size());
    Plane plane{output.name, output.width, Floats(rows * output.width)};
    const size_t row_bytes = output.stride * output.value_bytes;
    for (int row = 0; row < rows; ++row) {
        output.to_floats(&bytes[row * row_bytes], std::span(plane.values).subspan(row * output.width, output.width));
        std::memcpy(&bytes[row * row_bytes], &output.initial[row * row_bytes], output.width * output.value_bytes);
    }
    result.planes.push_back(std::move(plane));

    if (std::memcmp(bytes.data(), output.initial.data(), bytes.size()) == 0) return;
    const size_t stray = std::mismatch(bytes.begin(), bytes.end(), output.initial.begin()).first - bytes.begin();
    result.faults.push_back(fmt::format("{}: [{}][{}] was written, outside its {} rows of {}", output.name,
                                        stray / row_bytes, stray % row_bytes / output.value_bytes, rows, output.width));
}

void Stage::check_forms(Result& result) const {
    const Plane* values = find_plane(result.planes, "values");
    if (values == nullptr) return;
    for (const Plane& want : round_to_forms(values->values, values->width, forms_ & ~unsigned(floats))) {
        const std::string difference = bit_difference(*find_plane(result.planes, want.name), want);
        if (!difference.empty()) result.faults.push_back("not the rounding of the activations's floats: " + difference);
    }
}

Result Stage::run(const Call& call, Batching batching) {
    for (const Output& output : outputs_)
        device.upload(output.data, output.initial.data(), output.watched_bytes(batching.rows));
    for (const auto& hook : before_) hook(batching);
    for (int first = 0; first < batching.rows; first += batching.rows_per_call)
        call({first, std::min(batching.rows_per_call, batching.rows - first)});
    device.wait();

    Result result;
    for (const Output& output : outputs_) read(output, batching.rows, result);
    for (const auto& hook : after_) hook(batching, result);
    check_forms(result);
    return result;
}

}  // namespace tandem::selftest

// embed, look_up, mix_streams and quantise.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "ops/deepseek/operations.h"
#include "ops/selftest/cases.h"

namespace tandem::selftest {
namespace {

using namespace ops;
using namespace ops::deepseek;

constexpr float epsilon = 1e-6F;

Call set_up_embed(Stage& stage, TensorType type, int width, const Step& step) {
    constexpr int vocabulary = 37;
    Random random(width);
    Sequences& sequences = Sequences::on(stage, step, {});
    for (Row& row : sequences.rows) row.token = random.below(vocabulary);
    sequences.rows.front().token = vocabulary - 1;
    const Matrix table = stage.put_matrix(random_weights(random, type, width, vocabulary), Use::Lookup);
    float* streams = stage.output<float>("streams", stream_count * width);

    stage.after_run([&sequences](Batching batching, Result& result) {
        Sequences::Snapshot pages(sequences);
        for (const Row& row : std::span(sequences.rows).first(batching.rows)) {
            const auto token = read_unaligned<int32_t>(pages.take(&token_at(row, row.position), 4).data());
            if (token != row.token)
                result.faults.push_back(
                    fmt::format("position {} has token {}, not {}", row.position, token, row.token));
        }
        pages.expect_rest_unchanged(result);
    });
    return [=, &stage, &sequences](Slice slice) {
        stage.device.run(
            Embed{sequences.on_device(slice), table, slice.of(streams, size_t(stream_count) * width), stream_count});
    };
}

MixWeights put_mix_weights(Stage& stage, Random& random, const MixShape& shape) {
    const size_t joined = size_t(stream_count) * shape.width;
    return {stage.put(random.normals(shape.outputs * joined, 1 / std::sqrt(float(joined)))),
            stage.put(random.normals(shape.outputs)),
            stage.put(shape.outputs == stream_count ? Floats{0.7F} : Floats{0.7F, 1.3F, 2.1F}),
            stage.put(random.normals(shape.width, 0.3F, 1)), shape.outputs};
}

Call set_up_mix(Stage& stage, const MixShape& shape) {
    const size_t rows = shape.rows;
    Random random(shape.width + shape.routes);
    MixStreams whole{};
    whole.streams =
        stage.state("streams", random.activations(rows * stream_count * shape.width), stream_count * shape.width);
    whole.mixing = shape.first ? stage.output<float>("mixing", mixing_width)
                               : stage.state("mixing", random.normals(rows * mixing_width, 0.2F, 0.4F), mixing_width);
    if (!shape.first && shape.dense) whole.finished.dense = stage.put(random.activations(rows * shape.width));
    if (shape.routes > 0) {
        whole.finished.routes = stage.put(random.activations(rows * shape.routes * shape.width));
        whole.finished.route_weights = stage.put(random.normals(rows * shape.routes, 0.1F, 0.25F));
        whole.finished.routes_per_row = shape.routes;
    }
    whole.weights = put_mix_weights(stage, random, shape);
    // Large and unlike, so that a missing or swapped epsilon shows.
    whole.norm_epsilon = 0.05F;
    whole.mix_epsilon = 0.002F;
    whole.sinkhorn_rounds = shape.sinkhorn_rounds;
    whole.out = stage.output_operand(shape.width);
    if (shape.for_drafter) {
        std::vector<int32_t> reversed(rows);
        std::iota(reversed.rbegin(), reversed.rend(), 0);
        whole.mean = stage.output_rows("mean", shape.width);
        whole.mean_rows = stage.put(reversed);
        whole.collapsed = stage.output_rows("collapsed", shape.width);
    }

    if (shape.outputs == stream_count)
        stage.after_run([](Batching, Result& result) {
            std::erase_if(result.planes, [](const Plane& plane) { return plane.name == "mixing"; });
        });
    return [whole, &stage](Slice slice) {
        MixStreams op = whole;
        const size_t width = op.out.width;
        const int routes = op.finished.routes_per_row;
        op.rows = slice.count;
        op.streams = slice.of(op.streams, stream_count * width);
        op.mixing = slice.of(op.mixing, mixing_width);
        op.finished = {slice.of(op.finished.dense, width), slice.of(op.finished.routes, routes * width),
                       slice.of(op.finished.route_weights, routes), routes};
        op.out = slice.of(op.out);
        stage.device.run(op);
    };
}

// Blocks that probe the roundings: zeros, values too small to scale, exact ties, and values beyond binary16.
void add_hard_blocks(std::span<float> row) {
    const auto block = [&](size_t index) { return row.subspan(index * segment_width, segment_width); };
    for (float& x : block(0)) x = 0;
    for (float& x : block(1)) x *= 1e-33F;
    for (size_t i = 0; i < segment_width; ++i) block(2)[i] = i % 32 == 0 ? 127 : float(i % 250) - 124.5F;
    for (size_t i = 0; i < segment_width; ++i) block(3)[i] = 1 + float(i) * 0x1p-11F;
    for (float& x : block(4)) x *= 1e5F;
}

}  // namespace

Case embed_case(TensorType type, int width, const Step& step) {
    return {fmt::format("embed, {} rows of {}, {}", gguf::size_of(type).name, width, describe(step)), row_count(step),
            [=](Stage& stage) { return set_up_embed(stage, type, width, step); }};
}

Case mix_case(const MixShape& shape) {
    return {fmt::format("mix_streams, {} rows of {}, {} routes, first {}, {} outputs, {} rounds", shape.rows,
                        shape.width, shape.routes, shape.first, shape.outputs, shape.sinkhorn_rounds),
            shape.rows, [shape](Stage& stage) { return set_up_mix(stage, shape); }};
}

Case operand_case(int rows, int width, bool normed) {
    return {fmt::format("quantise, {} rows of {}, normed {}", rows, width, normed), rows, [=](Stage& stage) -> Call {
                Random random(width);
                // Small enough for epsilon to matter.
                Floats values = random.activations(size_t(rows) * width, normed ? 1e-3F : 1.0F);
                if (!normed && width >= 5 * segment_width) add_hard_blocks(values);
                const FloatRows input = stage.put_rows(values, width);
                const float* weight = normed ? stage.put(random.normals(width, 0.3F, 1)) : nullptr;
                const Activations out = stage.output_operand(width);
                return [=, &stage](Slice slice) {
                    stage.device.run(Quantise{slice.count, slice.of(input), weight, epsilon, slice.of(out)});
                };
            }};
}

Case look_up_case(TensorType type) {
    return {fmt::format("look_up in {}", gguf::size_of(type).name), 1, [type](Stage& stage) -> Call {
                Random random(1);
                const LookUp op{stage.put_matrix(random_weights(random, type, 512, 9), Use::Lookup),
                                stage.put(std::vector{7}), stage.output<float>("row", 512)};
                return [op, &stage](Slice) { stage.device.run(op); };
            }};
}

}  // namespace tandem::selftest

// embed, mix_streams and make_operand.
#include <numeric>

#include "backend/harness/operation.h"
#include "backend/harness/sequences.h"

namespace tandem::test {
namespace {

using namespace backend;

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
        stage.device.embed({sequences.on_device(slice), table, slice.of(streams, size_t(stream_count) * width)});
    };
}

Case embed_case(TensorType type, int width, const Step& step) {
    return {fmt::format("embed, {} rows of {}, {}", gguf::size_of(type).name, width, describe(step)), row_count(step),
            [=](Stage& stage) { return set_up_embed(stage, type, width, step); }};
}

TEST_P(Operation, EmbedMatchesTheReference) {
    for (const TensorType type : weight_types) {
        expect_like_reference(embed_case(type, 4096, {{1048575, 1048576}}), {0});
        expect_like_reference(embed_case(type, 768, {{0, 3}, {120, 140}}), {0});
    }
}

struct MixShape {
    int rows, width;
    int routes = 0;
    bool first = false;  // before the first sublayer
    int outputs = stream_count + mixing_width;
    int sinkhorn_rounds = 20;
    bool dense = true;
    bool for_drafter = false;
};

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
        stage.device.mix_streams(op);
    };
}

Case mix_case(const MixShape& shape) {
    return {fmt::format("mix_streams, {} rows of {}, {} routes, first {}, {} outputs, {} rounds", shape.rows,
                        shape.width, shape.routes, shape.first, shape.outputs, shape.sinkhorn_rounds),
            shape.rows, [shape](Stage& stage) { return set_up_mix(stage, shape); }};
}

TEST_P(Operation, MixStreamsMatchesTheReference) {
    for (const MixShape& shape : std::vector<MixShape>{
             {1, 4096},
             {8, 4096, 6},
             {3, 256, 8},
             {21, 1280, 1},
             {.rows = 2, .width = 4096, .first = true},
             {.rows = 10, .width = 256, .first = true},
             {.rows = 5, .width = 4096, .routes = 6, .outputs = stream_count},
             {.rows = 12, .width = 768, .routes = 2, .outputs = stream_count},
             {.rows = 3, .width = 512, .routes = 6, .dense = false},
             {.rows = 5, .width = 768, .routes = 6, .for_drafter = true},
             {.rows = 4, .width = 512, .sinkhorn_rounds = 1},
             {.rows = 4, .width = 512, .sinkhorn_rounds = 2},
         })
        expect_like_reference(mix_case(shape), float_noise);
    expect_each_form_stands_alone(mix_case({3, 512, 2}));
}

TEST_P(Operation, MixStreamsIgnoresBatching) {
    expect_batching_changes_nothing(mix_case({300, 256, 3}));
    expect_batching_changes_nothing(mix_case({is_quick() ? 129 : 10, 4096, 6}));
    expect_batching_changes_nothing(mix_case({.rows = 20, .width = 768, .routes = 6, .outputs = stream_count}));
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

Case operand_case(int rows, int width, bool normed) {
    return {fmt::format("make_operand, {} rows of {}, normed {}", rows, width, normed), rows,
            [=](Stage& stage) -> Call {
                Random random(width);
                // Small enough for epsilon to matter.
                Floats values = random.activations(size_t(rows) * width, normed ? 1e-3F : 1.0F);
                if (!normed && width >= 5 * segment_width) add_hard_blocks(values);
                const FloatRows input = stage.put_rows(values, width);
                const float* weight = normed ? stage.put(random.normals(width, 0.3F, 1)) : nullptr;
                const Operand out = stage.output_operand(width);
                return [=, &stage](Slice slice) {
                    stage.device.make_operand({slice.count, slice.of(input), weight, epsilon, slice.of(out)});
                };
            }};
}

TEST_P(Operation, MakeOperandMatchesTheReference) {
    for (const bool normed : {false, true}) {
        for (const auto& [rows, width] : {std::pair{1, 1024}, {8, 256}, {3, 8192}, {21, 1280}})
            expect_like_reference(operand_case(rows, width, normed), normed ? float_noise : Tolerance{0});
        expect_each_form_stands_alone(operand_case(3, 1280, normed));
        expect_batching_changes_nothing(operand_case(129, 768, normed));
    }
    expect_like_reference(operand_case(2, 16384, false), {0});
}

}  // namespace
}  // namespace tandem::test

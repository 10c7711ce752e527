// The cases of embed, look_up and quantise.
#include <fmt/core.h>
#include "ops/core/cases/cases.h"

namespace tandem::selftest {

namespace {

using namespace ops;

Call set_up_embed(Stage& stage, TensorType type, int width, const Step& step) {
    constexpr int vocabulary = 37, copies = 3;
    Random random(width);
    Sequences& sequences = Sequences::on(stage, step, {});
    for (Row& row : sequences.rows) row.token = random.below(vocabulary);
    sequences.rows.front().token = vocabulary - 1;
    const Matrix table = stage.put_matrix(random_weights(random, type, width, vocabulary), Use::Lookup);
    float* out = stage.output<float>("embeddings", copies * width);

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
        stage.device.run(Embed{sequences.on_device(slice), table, slice.of(out, size_t(copies) * width), copies, 1.7F});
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

Case look_up_case(TensorType type) {
    return {fmt::format("look_up in {}", gguf::size_of(type).name), 1, [type](Stage& stage) -> Call {
                Random random(1);
                const LookUp op{2,
                                stage.put_matrix(random_weights(random, type, 512, 9), Use::Lookup),
                                stage.put(std::vector{7, 2}),
                                {stage.output<float>("rows", 1024), 512}};
                return [op, &stage](Slice) { stage.device.run(op); };
            }};
}

Case quantise_case(int rows, int width, bool normed) {
    return {fmt::format("quantise, {} rows of {}, normed {}", rows, width, normed), rows, [=](Stage& stage) -> Call {
                Random random(width);
                // Small enough for epsilon to matter.
                Floats values = random.activations(size_t(rows) * width, normed ? 1e-3F : 1.0F);
                if (!normed && width >= 5 * segment_width) add_hard_blocks(values);
                const FloatRows input = stage.put_rows(values, width);
                const float* weight = normed ? stage.put(random.normals(width, 0.3F, 1)) : nullptr;
                const Activations out = stage.output_activations(width);
                return [=, &stage](Slice slice) {
                    stage.device.run(Quantise{slice.count, slice.of(input), weight, 1e-6F, slice.of(out)});
                };
            }};
}

}  // namespace tandem::selftest

// Operations that name a dependency, which a GPU overlaps with others in a graph.
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;

// Each product's input comes from a slow one, so one that started too early would read the last replay's. The last
// operations read both a quick product and the slow one that it did not wait for.
TEST_P(Operation, DependentLaunchChangesNothing) {
    constexpr int rows = 3, width = 2048, quick_outputs = 256;
    constexpr int slow_outputs = 32768, replays = 200;
    if (!on_gpu()) GTEST_SKIP() << "only a GPU starts a kernel before the previous one ends";
    Random random(1);
    Stage stage(device(), rows, floats);
    const Matrix slow = stage.put_matrix(random_weights(random, TensorType::Q8_0, width, slow_outputs), Use::Product);
    const Matrix quick = stage.put_matrix(random_weights(random, TensorType::Q8_0, width, quick_outputs), Use::Product);
    const unsigned forms = device().forms_for(TensorType::Q8_0, Use::Product);
    const auto blank = [&](int row_width) { return Floats(size_t(rows) * row_width); };
    const auto activations = [&](int row_width, unsigned in) {
        return stage.put_activations(blank(row_width), row_width, in);
    };
    float* input = stage.put(blank(width));
    const FloatRows slow_out = stage.put_rows(blank(slow_outputs), slow_outputs);
    const FloatRows slow_end{slow_out.data + slow_outputs - width, slow_out.stride};
    const FloatRows quick_out = stage.put_rows(blank(quick_outputs), quick_outputs);
    const Activations first = activations(width, forms), second = activations(width, forms);
    const Activations results[] = {activations(width, floats), activations(quick_outputs, floats)};

    // Without `overlapped`, the host waits for each operation before it queues the next.
    const auto step = [&](bool overlapped) {
        const auto run = [&](const auto& op) {
            device().run(op);
            if (!overlapped) device().wait();
        };
        const Product by_slow{slow, slow_out}, by_quick{quick, quick_out};
        run(Quantise{rows, {input, width}, nullptr, 0, first});
        run(Multiply{rows, first, {&by_slow, 1}});
        run(Quantise{rows, slow_end, nullptr, 0, second});
        const Dependency made = overlapped ? device().now() : Dependency{};
        run(Multiply{rows, second, {&by_slow, 1}});
        run(Multiply{rows, second, {&by_quick, 1}, false, made});
        run(Quantise{rows, slow_end, nullptr, 0, results[0]});
        run(Quantise{rows, quick_out, nullptr, 0, results[1]});
    };
    const auto downloaded = [&] {
        std::vector<Floats> all;
        for (const Activations& result : results) {
            Floats& values = all.emplace_back(blank(result.width));
            device().download(values.data(), result.values, values.size() * sizeof(float));
        }
        return all;
    };
    device().prepare(test_limits);
    for (int replay = 0; replay < replays; ++replay) {
        const Floats values = random.activations(size_t(rows) * width);
        device().upload(input, values.data(), values.size() * sizeof(float));
        device().replay(1, [&] { step(true); });
        const std::vector<Floats> replayed = downloaded();
        step(false);
        ASSERT_TRUE(replayed == downloaded()) << "replay " << replay;
    }
    device().prepare(test_limits);
}

}  // namespace
}  // namespace tandem::test

#include "ops/selftest/long_graph.h"

#include <fmt/core.h>

namespace tandem::selftest {
namespace {

constexpr int chain_rows = 2, chain_width = 256, chain_floats = chain_rows * chain_width;

// Each kernel adds its predecessor's output to the residual stream, so one stale read changes the final bytes. The
// rows are shifted by one, so that a block reads what another block wrote, perhaps through another cache.
Call set_up_chain(Stage& stage, bool as_graph) {
    Random random(1);
    float* residual = stage.state("residual", random.normals(chain_floats), chain_floats);
    const float* norm = stage.put(random.normals(chain_width));
    const std::array outputs{stage.put(random.normals(chain_floats + chain_width)),
                             stage.put(random.normals(chain_floats + chain_width))};
    const auto launch_all = [=, &device = stage.device] {
        for (int i = 0; i < long_graph_kernels; ++i)
            device.run(ops::AddNorm{.rows = chain_rows,
                                    .residual = residual,
                                    .finished = {.dense = outputs[i % 2] + chain_width},
                                    .scale = 1,
                                    .norm = norm,
                                    .epsilon = 1e-6F,
                                    .out = {.width = chain_width, .values = outputs[1 - i % 2], .by_32{}, .by_256{}}});
    };
    // The second round replays the graph on a new upload, as a second step does.
    return [=, &device = stage.device](Slice) {
        for (const int round : {1, 2}) {
            device.upload(outputs[0], Random(round).normals(chain_floats).data(), chain_floats * sizeof(float));
            as_graph ? device.replay(0, launch_all) : launch_all();
        }
    };
}

Case chain_case(bool as_graph) {
    return {fmt::format("a chain of {} kernels{}", long_graph_kernels, as_graph ? " in a graph" : ""), 1,
            [=](Stage& stage) { return set_up_chain(stage, as_graph); }};
}

}  // namespace

void test_long_graph(Conformance& test) {
    test.alike(chain_case(true), "against single launches", chain_case(false));
    test.device.forget_graphs();
}

}  // namespace tandem::selftest

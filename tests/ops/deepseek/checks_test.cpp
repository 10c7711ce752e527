// A refusal comes before any work, so these operations have no memory behind them.
#include <gmock/gmock.h>
#include "ops/arena.h"
#include "ops/harness/operation.h"
#include "support/refusal.h"

namespace tandem::test {

namespace {

using namespace ops;
using namespace ops::deepseek;

Activations unbacked(int width) { return Arena().take_activations(0, width, 0); }

TEST_P(Operation, DeepSeekRefusesBadStridesByName) {
    Backend& ops = device();
    const FloatRows good{nullptr, 4096};
    const Memory memory = ops.allocate(256);
    const FloatRows misaligned{reinterpret_cast<float*>(memory.get() + 4), 4096};
    for (const FloatRows& bad : {FloatRows{nullptr, 4}, FloatRows{nullptr, 4098}, misaligned}) {
        const auto expect_refused = [&](const char* name, const std::function<void()>& action) {
            EXPECT_THAT(refusal(action), testing::HasSubstr(fmt::format("{}: a row stride of {}", name, bad.stride)));
        };
        expect_refused("store_keys", [&] { ops.run(StoreKeys{{}, bad, nullptr, {}, {}, {}, nullptr, 0}); });
        expect_refused("select_keys", [&] { ops.run(SelectKeys{{}, good, bad, 8, {0, 68, 4}, nullptr, 8, nullptr}); });
        expect_refused("attend", [&] {
            ops.run(Attend{{}, bad, 8, nullptr, {}, 1, {}, nullptr, 0, nullptr, 0, unbacked(4096)});
        });
    }
}

TEST_P(Operation, DeepSeekRefusesBadShapesByName) {
    Backend& ops = device();
    const FloatRows rows{nullptr, 16384};
    const auto expect_refused = [](const char* words, const std::function<void()>& action) {
        EXPECT_THAT(refusal(action), testing::HasSubstr(words));
    };
    const auto attend = [&](int window, int ratio, int width) {
        ops.run(Attend{{},
                       rows,
                       8,
                       nullptr,
                       {nullptr, 0, 16, 32},
                       window,
                       {0, 16, ratio},
                       nullptr,
                       0,
                       nullptr,
                       0,
                       unbacked(width)});
    };
    expect_refused("attend: a window of 40", [&] { attend(40, 4, 4096); });
    expect_refused("attend: a compression ratio of 8", [&] { attend(32, 8, 4096); });
    expect_refused("attend: 8 heads do not fill", [&] { attend(32, 4, 512); });

    const auto mix = [&](int width, int outputs) {
        ops.run(MixStreams{
            1, nullptr, nullptr, {}, {nullptr, nullptr, nullptr, nullptr, outputs}, 0, 0, 1, unbacked(width)});
    };
    expect_refused("mix_streams: a width of 16384", [&] { mix(16384, 24); });
    expect_refused("mix_streams: 5 outputs", [&] { mix(256, 5); });

    expect_refused("select_keys: a compression ratio of 128", [&] {
        ops.run(SelectKeys{{}, rows, rows, 8, {0, 68, 128}, nullptr, 8, nullptr});
    });
    expect_refused("append_kv: entries of 68 bytes", [&] { ops.run(AppendKv{{}, {{nullptr, 0, 68, 4}, {}, {}}}); });
}

}  // namespace

}  // namespace tandem::test

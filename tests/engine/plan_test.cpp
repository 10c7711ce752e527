// What the engine decides and refuses before it reads any weights.
#include "engine/harness.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

class Planning : public DeviceTest {
protected:
    static engine::Plan plan(engine::Options options) {
        options.device = device();
        return engine::Engine(engine::ModelFile("synthetic:tiny"), options).plan();
    }
    // What a cap must leave for the driver.
    static uint64_t allowance() { return device() == "cpu" ? 0 : uint64_t{896} << 20; }
};

testing::AssertionResult has(const std::string& text, const std::string& part) {
    return testing::AssertionResult(text.find(part) != std::string::npos) << "'" << text << "' lacks '" << part << "'";
}

TEST_P(Planning, ChoosesTheContextAndTheChunk) {
    const engine::Plan automatic = plan({});
    EXPECT_EQ(automatic.context, 131072);
    EXPECT_EQ(automatic.chunk, device() == "cpu" ? 512 : 4096);
    EXPECT_TRUE(automatic.notes.empty());
    EXPECT_EQ(plan({.max_context = 100}).chunk, 100);
    EXPECT_EQ(plan({.chunk = 300, .max_context = 100}).chunk, 100);
    EXPECT_EQ(plan({.max_context = 1048576}).context, 1048576);
}

TEST_P(Planning, ShrinksOnlyWhatIsAutomatic) {
    const engine::Plan wanted = plan({});
    const uint64_t cap = wanted.total_bytes() - 1 + allowance();

    const engine::Plan shorter = plan({.chunk = wanted.chunk, .device_memory = cap});
    EXPECT_EQ(shorter.context, wanted.context / 2);
    EXPECT_EQ(shorter.chunk, wanted.chunk);
    ASSERT_EQ(shorter.notes.size(), 1U);
    EXPECT_TRUE(has(shorter.notes[0], "memory is short"));

    const engine::Plan narrower = plan({.max_context = wanted.context, .device_memory = cap});
    EXPECT_EQ(narrower.context, wanted.context);
    EXPECT_LT(narrower.chunk, wanted.chunk);
    EXPECT_LT(narrower.total_bytes(), wanted.total_bytes());

    EXPECT_TRUE(has(
        refusal([&] {
            plan({.chunk = wanted.chunk, .max_context = wanted.context, .device_memory = cap, .expert_device = "none"});
        }),
        "raise --device-memory"));
}

TEST_P(Planning, RefusesWeightsThatDoNotFitWithTheRemedy) {
    const engine::ModelFile vast(models::make_synthetic({.preset = "full", .layers = 256, .expert_count = 512}));
    const std::string message = refusal([&] { engine::Engine(vast, {.device = device()}); });
    EXPECT_TRUE(has(message, device() == "cpu" ? "does not fit" : "do not fit in host memory"));
    EXPECT_TRUE(has(message, "tandem synth"));
}

TEST_P(Planning, AGpuThatIsTooSmallSplitsByItself) {
    // Two CPU owners divide the threads, and with many that alone would free enough of main's scratch.
    const engine::Options sizes{.threads = 2, .chunk = 64, .max_context = 64};
    engine::Options capped = sizes;
    capped.device_memory = plan(sizes).total_bytes() - (4 << 20) + allowance();
    if (device() == "cpu") capped.expert_device = "cpu";
    const engine::Plan split = plan(capped);
    ASSERT_TRUE(split.experts);
    EXPECT_EQ(split.experts->device, "cpu");
    EXPECT_LE(split.total_bytes() + allowance(), capped.device_memory);
    EXPECT_GT(split.experts->hot_bytes, 0U);
    EXPECT_GT(split.experts->cold_bytes, uint64_t{4} << 20);
}

TEST_P(Planning, NotesTheApproximateModes) {
    EXPECT_TRUE(has(plan({.prefill = engine::PrefillMode::Sparse}).notes.at(0), "round otherwise"));
    EXPECT_TRUE(has(plan({.prefill = engine::PrefillMode::Dense}).notes.at(0), "beyond position 35"));
}

TEST_P(Planning, RefusesOptionsOutOfRange) {
    EXPECT_TRUE(has(refusal([] { plan({.max_context = 1048577}); }), "beyond the model's context"));
    EXPECT_TRUE(has(refusal([] { plan({.max_context = 0}); }), "--max-ctx"));
    EXPECT_TRUE(has(refusal([] { plan({.chunk = 0}); }), "--chunk"));
    EXPECT_TRUE(has(refusal([] { plan({.threads = -1}); }), "--threads"));
    EXPECT_TRUE(has(refusal([] { plan({.sequences = 65}); }), "sequences"));
    EXPECT_TRUE(has(refusal([] { plan({.cache_rounding = false}); }), "needs --reference"));
}

ON_EACH_DEVICE(Planning);

}  // namespace
}  // namespace tandem::test

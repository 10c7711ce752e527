// V4.1's drafter against a plain model of it.
#include "engine/plain_v41_drafter.h"
#include "engine/rig.h"
#include "engine/wrapped_device.h"
#include "models/registry.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/reference/reference.h"
#include "ops/deepseek/v41_operations.h"

namespace tandem::test {
namespace {

// Layer 2 has Engram, whose term its tap must include.
const std::vector<int32_t> tapped_inputs{2, 4, 5};

// Notes the means of the streams that enter the tapped layers, apart from the engine's own taps.
class TapSpy final : public WrappedDevice {
public:
    using WrappedDevice::WrappedDevice;

    void run_any(const ops::AnyOperation& op) override {
        WrappedDevice::run_any(op);
        if (op.name != ops::deepseek::WeighStreams::name) return;
        const auto& weigh = *static_cast<const ops::deepseek::WeighStreams*>(op.arguments);
        const int sublayer = sublayers_++;
        if (sublayer % 2 != 0 || std::ranges::count(tapped_inputs, sublayer / 2) == 0) return;
        taps.resize(weigh.rows);
        const size_t width = weigh.width;
        for (size_t row = 0; row < taps.size(); ++row)
            for (const float* x = weigh.streams + row * 4 * width; x < weigh.streams + (row * 4 + 1) * width; ++x)
                taps[row].push_back((double(x[0]) + x[width] + x[2 * width] + x[3 * width]) / 4);
    }

    std::vector<std::vector<double>> taps;

private:
    int sublayers_ = 0;
};

class LongV41Drafter : public DeviceTest {
protected:
    LongV41Drafter() { drafter.metadata.set("dflash.target_layers", tapped_inputs); }

    // With `at_full_depth`, every row runs every layer.
    PlainDraft draft_on(ops::Backend& backend, bool at_full_depth = false) const {
        const auto architecture = models::open_architecture(target, {&drafter});
        models::Model model(*architecture, backend, {.context = 128, .chunk = 128}, {});
        engine::Runner runner(model);
        const std::unique_ptr<kv::Sequence> sequence = model.new_sequence();
        const engine::TokenBias next{anchor, 1e6F};
        engine::Run run{.sequence = sequence.get(),
                        .tokens = tokens,
                        .kind = engine::Run::Kind::LastChunk,
                        .sampling = {.biases = runner.store_biases(*sequence, {&next, 1})},
                        .drafts = true};
        if (at_full_depth) run.on_logits = [](int, std::span<const float>) {};
        const engine::Draft draft = runner.run({&run, 1}).front().draft;
        PlainDraft got{draft.tokens, std::vector(5, std::vector<float>(384)), draft.confidences};
        for (int j = 0; j < 5; ++j) model.network().drafter()->read_logits(backend, j, got.logits[j]);
        return got;
    }

    [[nodiscard]] std::vector<std::vector<double>> taps_of_reference(bool rounds) const {
        TapSpy spy(ops::reference::make_backend({rounds}));
        draft_on(spy, true);
        return spy.taps;
    }

    const gguf::Container target = models::make_synthetic({.preset = "v41-tiny", .layers = 6, .expert_count = 8});
    gguf::Container drafter = models::family_of(target).make_synthetic_drafter(target);
    const Tokens tokens = random_tokens(110);
    const engine::Token anchor = 77;
};

using LongV41PlainDrafter = LongV41Drafter;

TEST_P(LongV41PlainDrafter, IsTheReferenceWithoutRounding) {
    const PlainDraft want = plain_v41_draft(target, drafter, taps_of_reference(false), anchor, false);
    const PlainDraft got = draft_on(*ops::reference::make_backend({.cache_rounding = false}));
    ASSERT_EQ(got.tokens, want.tokens);
    for (size_t j = 0; j < 5; ++j) {
        EXPECT_LT(relative_error(got.logits[j], want.logits[j]), 1e-4) << j;
        EXPECT_NEAR(got.confidences[j], want.confidences[j], 1e-3) << j;
    }
}

// Float noise flips a few roundings, so the rounded model is only much nearer than the unrounded one.
TEST_P(LongV41PlainDrafter, RoundsWhereTheReferenceDoes) {
    const std::vector<std::vector<double>> taps = taps_of_reference(true);
    const PlainDraft got = draft_on(*ops::reference::make_backend({}));
    const auto error = [&](bool rounds) {
        return relative_error(got.logits[0], plain_v41_draft(target, drafter, taps, anchor, rounds).logits[0]);
    };
    EXPECT_LT(3 * error(true), error(false));
}

TEST_P(LongV41Drafter, StaysNearThePlainModel) {
    const PlainDraft want = plain_v41_draft(target, drafter, taps_of_reference(true), anchor, true);
    const double error = relative_error(draft_on(*ops::open_device(device())).logits[0], want.logits[0]);
    fmt::print("  relative error {:.2g}\n", error);
    EXPECT_LT(error, 0.1);
}

INSTANTIATE_TEST_SUITE_P(, LongV41PlainDrafter, testing::Values("cpu"));
ON_EACH_DEVICE(LongV41Drafter);

}  // namespace
}  // namespace tandem::test

// A GPU gives the same bytes without graphs, and within the shared memory of a consumer card.
#include <gmock/gmock.h>

#include "engine/internals.h"
#include "engine/rig.h"
#include "ops/backends/devices/devices.h"
#include "ops/selftest/selftest.h"

namespace tandem::test {
namespace {

constexpr ops::GpuOptions consumer_card{.shared_bytes = 99 << 10}, without_graphs{.graphs = false};

class CudaOptions : public testing::Test {
protected:
    void SetUp() override {
        if (const std::string reason = why_absent("cuda"); !reason.empty()) GTEST_SKIP() << reason;
    }
};

// Prefills a wide and a narrow chunk, and then decodes steps of each width twice.
Outcome prefill_and_decode(Rig& rig, const Tokens& tokens, bool drafts = false) {
    constexpr int narrow = 20, decoded = 72;
    Track track = rig.start();
    for (const int rows : {int(tokens.size()) - narrow - decoded, narrow})
        rig.prefill({&track}, {next_tokens(track, tokens, rows)});
    for (int step = 0; step < 2 * kv::rollback_slack; ++step)
        rig.decode({&track}, {next_tokens(track, tokens, 1 + step % kv::rollback_slack)}, drafts && step % 3 > 0);
    return Rig::finish(std::move(track));
}

TEST_F(CudaOptions, ALaunchBeyondTheSharedMemoryFails) {
    const auto decode = [] {
        Rig(small_model, ops::open_gpu("cuda", {.shared_bytes = 16 << 10}), {.context = 16}).decoded(random_tokens(2));
    };
    EXPECT_THAT(decode, testing::ThrowsMessage<RunError>(testing::HasSubstr("of shared memory")));
}

TEST_F(CudaOptions, TheSelfTestPassesWithin99KiB) {
    selftest::run_all(*ops::open_gpu("cuda", consumer_card), [](const selftest::Outcome& outcome) {
        EXPECT_THAT(outcome.faults, testing::IsEmpty()) << outcome.name;
    });
}

TEST_F(CudaOptions, WholeModelsGiveTheSameBytesWithin99KiB) {
    const std::vector<models::SyntheticOptions> whole_models{
        {.preset = "slice", .layers = 4, .expert_count = 8},
        {.preset = "slice", .experts = models::SyntheticExperts::Q4, .layers = 4, .expert_count = 8},
        {.preset = "granite", .layers = 2},
        small_granite,
        small_granite_128};
    // It goes past position 2051, where V4's indexer starts to leave keys out.
    const Tokens tokens = random_tokens(2200);
    for (const models::SyntheticOptions& model : whole_models) {
        const models::Capacity sizes{.context = 2200, .chunk = 2200};
        Rig free(model, ops::open_gpu("cuda"), sizes), limited(model, ops::open_gpu("cuda", consumer_card), sizes);
        EXPECT_TRUE(free.identical(prefill_and_decode(limited, tokens), prefill_and_decode(free, tokens)))
            << model.preset;
    }
}

// The run without graphs comes first, so that two owners on one GPU meet kernels that are not yet loaded.
TEST_F(CudaOptions, TwoOwnersGiveTheSameBytesWithoutGraphs) {
    const Tokens tokens = random_tokens(200);
    const models::Capacity sizes{.context = 200, .chunk = 200};
    const Split split{top_of_each_layer(experts::Hotness(7, 16), 5),
                      experts::Holds::Cold,
                      8,
                      true,
                      {7, 16},
                      std::chrono::seconds(10),
                      fetching_one_in(3)};
    for (const bool second_is_gpu : {true, false}) {
        const models::OtherOwners second =
            second_owner(second_is_gpu ? ops::open_gpu("cuda", without_graphs) : ops::open_device("cpu", 2), split);
        Rig divided(small_model, ops::open_gpu("cuda", without_graphs), sizes, second, true);
        const Outcome got = prefill_and_decode(divided, tokens, true);
        Rig alone(small_model, ops::open_gpu("cuda"), sizes, {}, true);
        EXPECT_TRUE(alone.identical(got, prefill_and_decode(alone, tokens, true))) << second_is_gpu;
    }
}

TEST_F(CudaOptions, AnEngineGivesTheSameTokensAndDraftsWithoutGraphs) {
    const auto generate = [](const models::SyntheticOptions& model, const char* draft, bool graphs) {
        const auto runtime = std::make_shared<engine::Runtime>(
            engine::ModelFile(models::make_synthetic(model)),
            engine::Options{.device = "cuda", .max_context = 256, .draft = draft, .draft_width = 4, .graphs = graphs});
        EXPECT_EQ(runtime->main.backend()->captures_graphs(), graphs);
        EXPECT_EQ(runtime->plan.graphs, graphs);
        engine::Engine engine(runtime);
        engine.load();
        const engine::Generation reply = engine.open_session().generate(random_tokens(100), {.max_tokens = 60});
        return std::tuple(reply.tokens, reply.draft.offered, reply.draft.accepted);
    };
    EXPECT_EQ(generate(small_model, "synthetic", false), generate(small_model, "synthetic", true));
    EXPECT_EQ(generate(small_granite, "ngram", false), generate(small_granite, "ngram", true));
}

}  // namespace
}  // namespace tandem::test

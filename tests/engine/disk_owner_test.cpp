// The disk tier gives one owner's bytes at any size, and reads no more than it must.
#include <gmock/gmock.h>

#include "base/error.h"
#include "engine/internals.h"
#include "engine/owner_shapes.h"
#include "experts/disk/expert_cache.h"
#include "formats/gguf/writer.h"
#include "support/files.h"

namespace tandem::test::owners {
namespace {

class DiskTier : public DeviceTest {
protected:
    // Writes the model to a file, and gives the size of a slot.
    size_t write(const models::SyntheticOptions& model) {
        gguf::write(models::make_synthetic(model), path);
        const engine::ModelFile file(path.string());
        return experts::ExpertCache::slot_bytes(models::workload_of(*file.contents().architecture, {}));
    }

    // A main CPU has no hot experts then, and a GPU has a few.
    [[nodiscard]] engine::Engine load(std::optional<uint64_t> host_memory) const {
        engine::Options options{.device = device(), .threads = 1, .max_context = 128};
        options.host_memory = host_memory;
        if (host_memory && device() != "cpu") options.hot_experts = 6;
        engine::Engine engine(engine::ModelFile(path.string()), options);
        engine.load();
        return engine;
    }

    // Prefill, decode, verify steps and prefill again.
    [[nodiscard]] std::vector<float> logits_of(engine::Engine& engine) const {
        std::vector<float> logits;
        engine::Session session = engine.open_session();
        const engine::PrefillRequest request{.on_logits = collect_into(logits)};
        session.prefill(std::span(tokens).first(9), request);
        for (const int rows : {1, 1, 5})
            session.decode(std::span(tokens).subspan(session.length(), rows), {}, collect_into(logits));
        session.prefill(tokens, request);
        return logits;
    }

    static DiskActivity activity_of(const engine::Engine& engine) {
        return engine.placement_report().owners.at(0).disk.value();
    }

    TemporaryFolder folder;
    const std::filesystem::path path = folder / "model.gguf";
    const Tokens tokens = random_tokens(length);
};

TEST_P(DiskTier, AnySizeGivesTheSameBytes) {
    for (const auto& [model, routes] : {std::pair(many_experts, 6), {many_granite_experts, 8}}) {
        const size_t slot = write(model);
        engine::Engine whole = load({});
        const std::vector<float> want = logits_of(whole);
        for (const int slots : {routes, routes + 1, 40, 100}) {
            engine::Engine engine = load(slots * slot);
            for (int pass = 0; pass < 2; ++pass)
                EXPECT_EQ(logits_of(engine), want) << model.preset << " with " << slots << " slots";
            EXPECT_GT(activity_of(engine).misses, 0U);
            EXPECT_GT(activity_of(engine).predicted_routes, 0U);
        }
        EXPECT_THROW(static_cast<void>(load(routes * slot - 1)), InputError);
    }
}

TEST_P(DiskTier, APromptReadsEachAbsentExpertOnce) {
    constexpr int layers = 16;
    const size_t slot = write({.layers = layers, .expert_count = 16});
    engine::Engine engine = load(layers * 6 * slot);
    engine.open_session().prefill(tokens);
    const DiskActivity activity = activity_of(engine);
    const uint64_t absent = engine.plan().experts.value().owners.at(0).expert_bytes - activity.loaded_bytes;
    EXPECT_GT(activity.reads_ahead, activity.misses);
    // The first two layers have no earlier ones to take slots from, so what they evict is read again.
    EXPECT_LE(activity.read_bytes, absent * (layers + 2) / layers);
}

// Each step of a prompt reads the absent experts again, so running answers do not cut it into smaller steps.
TEST_P(DiskTier, AMixedStepTakesAWholeChunk) {
    const size_t slot = write(many_experts);
    EXPECT_EQ(load(8 * slot).plan().mixed_chunk, 128);
    EXPECT_EQ(load({}).plan().mixed_chunk, 64);
}

TEST_P(DiskTier, AFileThatIsCutShortIsAnErrorThatNamesIt) {
    engine::Engine engine = load(8 * write(many_experts));
    std::filesystem::resize_file(path, std::filesystem::file_size(path) * 9 / 10);
    EXPECT_THAT([&] { return logits_of(engine); }, testing::ThrowsMessage<RunError>(testing::HasSubstr(path.string())));
}

ON_EACH_DEVICE(DiskTier);

TEST(ExpertCache, AScanOfEveryExpertLeavesTheFrequentOnes) {
    const engine::ModelFile file(models::make_synthetic(many_experts));
    const experts::Workload workload = models::workload_of(*file.contents().architecture, {});
    experts::Hotness prior = workload.zero_hotness();
    std::fill_n(prior.counts[1].begin(), 8, 1000);
    const experts::Ranking ranking(prior, workload.routes);
    experts::ExpertCache cache(workload, ranking, 10 * experts::ExpertCache::slot_bytes(workload));
    for (const int layer : {1, 0, 2}) {
        for (int expert = 0; expert < expert_count; ++expert) {
            ASSERT_NE(cache.request(layer, expert), experts::ExpertCache::none);
            while (cache.collect(true)) {
            }
        }
    }
    for (int expert = 0; expert < 8; ++expert) EXPECT_NE(cache.find(1, expert), experts::ExpertCache::none);
}

}  // namespace
}  // namespace tandem::test::owners

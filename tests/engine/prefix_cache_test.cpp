// What the prefix cache saves a conversation, and that it changes no bit.
#include <gmock/gmock.h>

#include "engine/serving.h"
#include "support/files.h"

namespace tandem::test {
namespace {

class PrefixCaching : public DeviceTest {
protected:
    static engine::Engine load(engine::Options options = {}, const models::SyntheticOptions& model = small_model) {
        options.device = device();
        options.sequences = 4;
        options.max_context = 1024;
        return load_engine(model, options);
    }

    static void expect_restores_are_invisible(engine::Engine engine, std::initializer_list<int> lengths) {
        const Tokens text = random_tokens(std::max(lengths) + 5);
        for (const int length : lengths) {
            const engine::Job job = job_for(joined(first_of(text, length), Tokens{text[length] ^ 1, 8, 9}));
            const Recorder cold = Served(engine).ask_uncached(job);
            // It is restored from a snapshot of that length, and from a longer one that is rolled back.
            for (const int saved : {length, length + 3}) {
                const TemporaryFolder folder;
                const engine::ServingOptions options{.cache = {.folder = folder / "cache"}};
                {
                    Served served(engine, options);
                    served.ask(job_for(first_of(text, saved), 1));
                    served.ask_uncached(job_for(random_tokens(12, 9), 1));
                    const Recorder cached = served.ask(job);
                    EXPECT_EQ(cached.outcome->cached, length);
                    EXPECT_TRUE(same_output(cached, cold)) << length << " of " << saved << " in memory";
                }
                std::filesystem::remove_all(folder / "cache");
                Served(engine, options).ask(job_for(first_of(text, saved), 1));
                Served restarted(engine, options);
                const Recorder restored = restarted.ask(job);
                EXPECT_EQ(restored.outcome->cached, length);
                EXPECT_EQ(restarted->statistics().cache.disk_hits, 1U);
                EXPECT_TRUE(same_output(restored, cold)) << length << " of " << saved << " on disk";
            }
        }
    }
};
using LargePrefixCaching = PrefixCaching;

TEST_P(PrefixCaching, ColdCachedAndRestoredAreIdentical) {
    expect_restores_are_invisible(load(), {41, 42, 43, 127, 128, 129});
}

TEST_P(LargePrefixCaching, ColdCachedAndRestoredAreIdenticalWithADrafterAndTwoOwners) {
    expect_restores_are_invisible(load({.hot_experts = 4, .draft = "synthetic", .draft_width = 4}),
                                  {126, 127, 128, 129, 130, 131, 255, 256, 257, 513, 514, 515});
}

TEST_P(PrefixCaching, ColdCachedAndRestoredAreIdenticalForGranite) {
    expect_restores_are_invisible(load({}, small_granite), {41, 127, 128, 129});
    expect_restores_are_invisible(load({.hot_experts = 4, .draft = "ngram"}, small_granite_128), {126, 256});
}

TEST_P(PrefixCaching, AModelWithoutRingBuffersResumesAtAnyToken) {
    engine::Engine engine = load({}, small_granite);
    const Tokens text = random_tokens(400);
    for (const int shared : {5, 128, 200, 390}) {
        const TemporaryFolder folder;
        const engine::ServingOptions options{.cache = {.folder = folder / "cache"}};
        const engine::Job job = job_for(joined(first_of(text, shared), Tokens{text[shared] ^ 1, 8}));
        const Recorder cold = Served(engine).ask_uncached(job);
        Served(engine, options).ask(job_for(text, 1));
        Served in_memory(engine);
        in_memory.ask(job_for(text, 1));
        for (const Recorder& resumed : {in_memory.ask(job), Served(engine, options).ask(job)}) {
            EXPECT_EQ(resumed.outcome->cached, shared);
            EXPECT_TRUE(same_output(resumed, cold)) << shared;
        }
    }
}

TEST_P(PrefixCaching, ASnapshotStoresOnlyItsOwnTokens) {
    // A token has its id, and binary16 keys and values for 4 KV heads of 64 in each of 3 layers.
    constexpr uint64_t token_bytes = 4 + 3 * 4 * 64 * 2 * 2;
    engine::Engine engine = load({}, small_granite);
    Served served(engine);
    const Tokens text = random_tokens(270);
    served.ask(job_for(first_of(text, 260), 1));
    const uint64_t first = served->statistics().cache.memory_bytes;
    EXPECT_EQ(first, 260 * (token_bytes + 4));
    // The second shares the two whole pages, and has 14 tokens beyond them.
    served.ask(job_for(text, 1));
    EXPECT_EQ(served->statistics().cache.memory_bytes - first, 14 * token_bytes + 270 * 4);
}

TEST_P(PrefixCaching, RequestsThatShareAPageDoNotWriteToIt) {
    engine::Engine engine = load();
    Served served(engine);
    const Tokens text = random_tokens(130);
    served.ask(job_for(text, 1));
    std::vector<engine::Job> jobs;
    for (const int kept : {130, 125, 126, 128}) jobs.push_back(job_for(joined(first_of(text, kept), Tokens{kept}), 20));
    std::vector<std::shared_ptr<Recorder>> together;
    for (const engine::Job& job : jobs) together.push_back(served.submit(job));
    served.finish();
    for (size_t i = 0; i < jobs.size(); ++i) {
        EXPECT_EQ(together[i]->outcome->prefilled, 1);
        EXPECT_TRUE(same_output(*together[i], served.ask_uncached(jobs[i]))) << i;
    }
}

TEST_P(PrefixCaching, RegeneratingPrefillsOneToken) {
    engine::Engine engine = load({.draft = "synthetic", .draft_width = 6});
    Served served(engine);
    const engine::Job job = job_for(random_tokens(50), 14);
    const Recorder first = served.ask(job);
    for (int again = 0; again < 2; ++again) {
        const Recorder second = served.ask(job);
        EXPECT_EQ(second.outcome->prefilled, 1);
        EXPECT_TRUE(same_output(second, first));
    }
    // Where reasoning is dropped, the last token of the prompt changes.
    EXPECT_EQ(served.ask(job_for(joined(first_of(job.prompt, 49), Tokens{job.prompt[49] ^ 1, 3}))).outcome->cached, 49);
    EXPECT_EQ(served.ask(job_for(joined(joined(job.prompt, first.tokens), Tokens{3}))).outcome->prefilled, 2);
}

TEST_P(PrefixCaching, ThirtyTurnsSurviveSideRequestsInASmallCache) {
    engine::Engine engine = load();
    uint64_t one_entry = 0;
    {
        Served served(engine);
        served.ask(job_for(random_tokens(127), 1));  // at this length, its ring buffers are full
        one_entry = served->statistics().cache.memory_bytes;
    }
    Served served(engine, {.cache = {.memory = 5 * one_entry}});
    Tokens conversation = random_tokens(100);
    size_t unknown = conversation.size();
    for (int turn = 0; turn < 30; ++turn) {
        const Recorder reply = served.ask(job_for(conversation, 10));
        EXPECT_LE(reply.outcome->prefilled, unknown) << "turn " << turn;
        for (int side = 0; side < 3; ++side) served.ask(job_for(random_tokens(12, 100 + 3 * turn + side), 2));
        // This side request carries the history, as one that asks for a title does.
        served.ask(job_for(joined(conversation, Tokens(6, 383)), 2));
        EXPECT_LE(served->statistics().cache.memory_bytes, 5 * one_entry);

        Tokens added = joined(reply.tokens, random_tokens(8, 2 + turn));
        if (turn % 2 == 0) added[turn % 10] ^= 1;  // as a client that serialises the turn anew
        conversation = joined(conversation, added);
        unknown = added.size();
    }
    EXPECT_TRUE(same_output(served.ask(job_for(conversation)), served.ask_uncached(job_for(conversation))));
}

TEST_P(PrefixCaching, SnapshotsAtTheToolsAtIntervalsAndWherePromptsDiverge) {
    engine::Engine engine = load({.chunk = 50});
    Served served(engine, {.cache = {.interval = 128}});
    const Tokens text = random_tokens(300);
    const auto cached_when_leaving_at = [&](int length, uint64_t seed) {
        return served.ask(job_for(joined(first_of(text, length), random_tokens(20, seed)), 1)).outcome->cached;
    };
    engine::Job job = job_for(text, 1);
    job.shared_length = 70;
    served.ask(job);
    EXPECT_THAT(served.take_log(), testing::HasSubstr("0 of 300 prompt tokens are cached; nothing is cached"));
    EXPECT_EQ(cached_when_leaving_at(75, 2), 70);
    EXPECT_THAT(served.take_log(), testing::HasSubstr("departs from the nearest cached text at token 75"));
    EXPECT_EQ(cached_when_leaving_at(250, 3), 150);
    EXPECT_EQ(cached_when_leaving_at(250, 4), 250);
}

TEST_P(PrefixCaching, ASharedPrefixIsComputedAndStoredOnce) {
    engine::Engine engine = load({.chunk = 64});
    Served served(engine);
    const Tokens start = random_tokens(256);
    for (int i = 0; i < 3; ++i) served.submit(job_for(joined(start, Tokens(10, i)), 1));
    served.finish();
    const engine::Statistics shared = served->statistics();
    EXPECT_EQ(shared.prefilled_tokens, 256U + 30);

    engine::Job scoring = job_for(joined(start, Tokens(10, 9)), 1);
    scoring.scores_prompt = true;  // which computes the pages again
    served.ask(scoring);
    const uint64_t added = served->statistics().cache.memory_bytes - shared.cache.memory_bytes;
    served.ask(job_for(joined(start, Tokens(10, 8)), 1));
    EXPECT_EQ(served->statistics().cache.memory_bytes - shared.cache.memory_bytes, 2 * added);
}

TEST_P(PrefixCaching, InAnApproximateModeNoRequestCutsAnothersChunks) {
    engine::Engine engine = load({.prefill = engine::PrefillMode::Sparse});
    Served served(engine);
    const Tokens start = random_tokens(100);
    const auto first = served.submit(job_for(joined(start, Tokens(30, 1)), 1));
    served.submit(job_for(joined(start, Tokens(30, 2)), 1));
    served->advance();
    EXPECT_TRUE(first->outcome);
}

TEST_P(PrefixCaching, ACancelledPrefillIsKeptForTheRetry) {
    engine::Engine engine = load({.chunk = 32});
    Served served(engine);
    const engine::Job job = job_for(random_tokens(100));
    const auto abandoned = served.submit(job);
    for (int chunk = 0; chunk < 2; ++chunk) served->advance();
    abandoned->ticket.cancel();
    const Recorder retried = served.ask(job);
    EXPECT_EQ(retried.outcome->cached, 64);
    EXPECT_TRUE(same_output(retried, served.ask_uncached(job)));
}

TEST_P(PrefixCaching, TheLogNamesAnEviction) {
    engine::Engine engine = load();
    Served served(engine, {.cache = {.memory = 1000}});
    for (int twice = 0; twice < 2; ++twice) served.ask(job_for(random_tokens(30), 1));
    EXPECT_THAT(served.take_log(), testing::HasSubstr("the snapshot at token 29 was evicted"));
}

ON_EACH_DEVICE(PrefixCaching);
ON_EACH_DEVICE(LargePrefixCaching);

}  // namespace
}  // namespace tandem::test

// Snapshots from inside a step: that they hold the state of their length, and that a prompt resumes near where it
// parts.
#include <gmock/gmock.h>

#include "engine/rig.h"
#include "engine/serving.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

using engine::Job;

class TailSnapshots : public DeviceTest {
protected:
    static engine::Engine load(engine::Options options = {}) {
        options.device = device();
        options.sequences = 2;
        options.max_context = 2800;
        return load_engine(small_model, options);
    }

    // Asks with a prompt that has the first tokens of `text`, and then others. Gives the tokens that were cached.
    static int cached_when_parting(Served& served, const Tokens& text, int length) {
        const Job job = job_for(joined(first_of(text, length), Tokens{text[length] ^ 1, 8}), 1);
        return served.ask(job).outcome->cached;
    }
};
using LongTailSnapshots = TailSnapshots;

// Two runs share a step of four batches. The lengths lie in the old rings' reach, on the edges of batches, groups and
// pages, and beside each other.
TEST_P(TailSnapshots, ACopyFromInsideAStepIsTheStateOfAStepThatEndsThere) {
    Rig rig(small_model, ops::open_device(device()), {.context = 400, .chunk = 100, .sequences = 9, .batches = 4}, {},
            true);
    const std::array texts{random_tokens(330, 1), random_tokens(70, 2)};
    const std::array<std::vector<int>, 2> lengths{{{61, 63, 127, 128, 160, 161, 256, 301}, {1, 30, 69}}};
    Track first = rig.start(), second = rig.start();
    rig.prefill({&first}, {next_tokens(first, texts[0], 60)});
    const std::array tracks{&first, &second};
    std::vector<engine::Run> runs;
    for (size_t i = 0; i < 2; ++i)
        runs.push_back({.tokens = next_tokens(*tracks[i], texts[i], 400),
                        .kind = engine::Run::Kind::Chunk,
                        .snapshots = lengths[i]});
    const std::vector<engine::RunResult> results = rig.step({&first, &second}, runs);
    std::array<std::vector<kv::SavedState>, 2> saved;
    for (size_t i = 0; i < 2; ++i)
        for (const kv::SavePoint& point : results[i].snapshots) saved[i].push_back(tracks[i]->sequence->save(point));
    first.sequence.reset();
    second.sequence.reset();

    for (size_t i = 0; i < 2; ++i) {
        ASSERT_EQ(saved[i].size(), lengths[i].size());
        for (const kv::SavedState& state : saved[i]) {
            const auto text = std::span(texts[i]).first(state.length);
            const std::vector<std::byte> want = rig.prefilled(text, 400).state;
            const Track restored = rig.start();
            restored.sequence->restore(text, state);
            EXPECT_TRUE(restored.sequence->live_state() == want) << "run " << i << " at " << state.length;
        }
    }
}

TEST_P(TailSnapshots, ResumeAtTheLastFourMessagesAndTheToolsFromOneStep) {
    engine::Engine engine = load({.draft = "synthetic", .draft_width = 3});
    Served served(engine);
    const Tokens text = random_tokens(240);
    Job job = job_for(text, 1);
    job.shared_length = 37;
    job.message_starts = {37, 50, 90, 131, 170, 203, 238};
    served.submit(job);
    served->advance();
    EXPECT_EQ(served->statistics().finished, 1U);

    for (const auto& [parting, cached] : {std::pair(230, 203), {202, 170}, {131, 131}, {120, 90}, {60, 37}}) {
        const Job other = job_for(joined(first_of(text, parting), Tokens{text[parting] ^ 1, 8}));
        const Recorder resumed = served.ask(other);
        EXPECT_EQ(resumed.outcome->cached, cached);
        EXPECT_TRUE(same_output(resumed, served.ask_uncached(other))) << parting;
    }
}

TEST_P(LongTailSnapshots, ResumeWithin256TokensInTheLast1024OfAPromptOrItsSystemText) {
    engine::Engine engine = load();
    const Tokens text = random_tokens(2700);
    Job job = job_for(text, 1);
    job.shared_length = 1300;
    Served served(engine);
    served.ask(job);
    // The prompts get shorter, so that none resumes from what another of them left.
    for (const int parting : {2690, 2559, 2304, 1900, 1676, 1299, 1023, 600, 276})
        EXPECT_EQ(cached_when_parting(served, text, parting), parting / 256 * 256) << parting;
}

TEST_P(LongTailSnapshots, TheTailOfAnAnswerHasThemToo) {
    engine::Engine engine = load({.draft = "ngram", .draft_width = 6});
    Served served(engine);
    Job job = job_for(random_tokens(30), 1700);
    job.biases = {{5, 12}, {6, 12}};
    const Recorder reply = served.ask(job);
    EXPECT_GT(reply.outcome->draft.accepted, 100);
    // It has one for the prompt, one for the answer, and five of the answer's six for its tail.
    EXPECT_EQ(served->statistics().cache.memory_entries, 7U);
    const Tokens text = joined(job.prompt, reply.tokens);
    for (const int parting : {1600, 706}) {
        const Job other = job_for(joined(first_of(text, parting), Tokens{9, 8}));
        const Recorder resumed = served.ask(other);
        EXPECT_EQ(resumed.outcome->cached, parting / 256 * 256);
        EXPECT_TRUE(same_output(resumed, served.ask_uncached(other))) << parting;
    }
}

TEST_P(TailSnapshots, ASessionThatAsksForTheCacheResumesFromIt) {
    engine::Engine engine = load();
    engine::Session session = engine.open_session();
    const Tokens text = random_tokens(120), other = joined(first_of(text, 70), Tokens{text[70] ^ 1, 8});
    const Tokens cold = session.generate(other, {.max_tokens = 5}).tokens;
    for (const bool uses_cache : {false, true}) {
        session.truncate(0);
        session.generate(text, {.max_tokens = 20, .uses_cache = uses_cache, .message_starts = {64}});
        const engine::Generation resumed = session.generate(other, {.max_tokens = 5, .uses_cache = uses_cache});
        EXPECT_EQ(resumed.prefill.reused, uses_cache ? 64 : 0);
        EXPECT_EQ(resumed.prefill.reused + resumed.prefill.computed, 72);
        EXPECT_EQ(resumed.tokens, cold);
        EXPECT_EQ(session.length(), 72 + 4);
    }
}

ON_EACH_DEVICE(TailSnapshots);
ON_EACH_DEVICE(LongTailSnapshots);

}  // namespace
}  // namespace tandem::test

// V4.1: half-depth prefill, Engram and the drafter never show in the logits or in the state.
#include <gmock/gmock.h>

#include <random>

#include "engine/rig.h"
#include "engine/serving.h"
#include "ops/backends/devices/devices.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

// Its upper layers are 3 to 5 and its window is 32, so a triangle is 102 positions. Candidates act from position 80.
const models::SyntheticOptions small_v41{.preset = "v41-tiny", .layers = 6, .expert_count = 8};
constexpr int v41_length = 270, v41_triangle = 102, v41_vocabulary = 384;

class V41 : public DeviceTest {
protected:
    static Rig make_rig(const models::Capacity& capacity, bool with_drafter = false) {
        return {small_v41, ops::open_device(device()), capacity, {}, with_drafter};
    }
    static engine::Engine load(engine::Options options) {
        options.device = device();
        options.max_context = options.max_context.value_or(512);
        return load_engine(small_v41, options);
    }

    // Prefills without logits, and with a whole state only at the end.
    static void prefill_at_half_depth(Rig& rig, Track& track, std::span<const int32_t> prompt, int chunk) {
        while (track.sequence->length() < std::ssize(prompt)) {
            const std::span<const int32_t> run = next_tokens(track, prompt, chunk);
            const engine::Run step{.sequence = track.sequence.get(),
                                   .tokens = run,
                                   .kind = engine::Run::Kind::Chunk,
                                   .upcoming = prompt.subspan(track.sequence->length() + run.size()),
                                   .whole_at = int(prompt.size())};
            rig.runner().run({&step, 1});
        }
    }

    // Decodes the rest of the tokens. The logits of the positions that had none are taken from `want`.
    [[nodiscard]] testing::AssertionResult goes_on_as(Rig& rig, Track track, const Outcome& want) const {
        track.logits.assign(want.logits.begin(),
                            want.logits.begin() + ptrdiff_t{v41_vocabulary} * track.sequence->length());
        while (track.sequence->length() < want.length)
            rig.decode({&track}, {next_tokens(track, std::span(tokens).first(want.length), 8)});
        return rig.identical(Rig::finish(std::move(track)), want);
    }

    const Tokens tokens = random_tokens(v41_length);
};

TEST_P(V41, RowsChunksAndRollbacksGiveTheSameBytes) {
    Rig rig = make_rig({.context = v41_length, .chunk = 129});
    const auto some = std::span(tokens).first(141);
    const Outcome want = rig.decoded(some);
    for (const int rows : {3, 8}) EXPECT_TRUE(rig.identical(rig.decoded(some, rows), want)) << rows << " rows";
    for (const int chunk : {7, 129}) EXPECT_TRUE(rig.identical(rig.prefilled(some, chunk), want)) << "chunk " << chunk;

    // The wrong tokens are in the n-grams, the pairs and the windows of what follows, until they are taken back.
    Track track = rig.start();
    for (int step = 0; track.sequence->length() < std::ssize(some); ++step) {
        const auto right = next_tokens(track, some, 1 + step % 5);
        const int kept = track.sequence->length() + int(right.size());
        rig.decode({&track}, {joined({right.begin(), right.end()}, random_tokens(3, step))});
        rig.truncate(track, kept);
    }
    EXPECT_TRUE(rig.identical(Rig::finish(std::move(track)), want)) << "rollback";
}

TEST_P(V41, HalfDepthIsFullDepth) {
    for (const bool with_drafter : {false, true}) {
        Rig rig = make_rig({.context = v41_length, .chunk = 100, .batches = 3}, with_drafter);
        const Outcome want = rig.prefilled(tokens, 100);
        for (const auto& [length, chunk] :
             {std::pair(v41_length, 300), {v41_length, 37}, {v41_length - 1, 64}, {v41_triangle + 1, 50}}) {
            Track track = rig.start();
            prefill_at_half_depth(rig, track, std::span(tokens).first(length), chunk);
            if (length != v41_length) track.sequence->truncate(length - kv::rollback_slack);
            EXPECT_TRUE(goes_on_as(rig, std::move(track), want))
                << length << " in chunks of " << chunk << ", drafter " << with_drafter;
        }
    }
}

TEST_P(V41, SnapshotsInsideAChunkGetTheirOwnTriangles) {
    Rig rig = make_rig({.context = v41_length, .chunk = 100, .sequences = 2, .batches = 3}, true);
    const Outcome want = rig.prefilled(tokens, 100);
    Track track = rig.start();
    const engine::Run run{.sequence = track.sequence.get(),
                          .tokens = tokens,
                          .kind = engine::Run::Kind::Chunk,
                          .snapshots = {21, 141},
                          .whole_at = 1000};
    const std::vector<kv::SavePoint> points = rig.runner().run({&run, 1}).front().snapshots;
    const kv::SavedState states[] = {track.sequence->save(points.at(0)), track.sequence->save(points.at(1))};
    track.sequence.reset();
    for (const kv::SavedState& state : states) {
        Track restored = rig.start();
        restored.sequence->restore(std::span(tokens).first(state.length), state);
        EXPECT_TRUE(goes_on_as(rig, std::move(restored), want)) << "from " << state.length;
    }
}

TEST_P(V41, AnUnfinishedPromptCanOnlyGoOn) {
    Rig rig = make_rig({.context = v41_length, .chunk = 200, .sequences = 2});
    const Outcome want = rig.prefilled(tokens, 100);
    Track track = rig.start();
    const engine::Run run{.sequence = track.sequence.get(),
                          .tokens = std::span(tokens).first(200),
                          .kind = engine::Run::Kind::Chunk,
                          .whole_at = v41_length};
    rig.runner().run({&run, 1});
    EXPECT_FALSE(track.sequence->is_whole());
    EXPECT_FALSE(track.sequence->can_truncate(199));
    EXPECT_THAT(refusal([&] { rig.decode({&track}, {next_tokens(track, tokens, 1)}); }),
                testing::HasSubstr("in the middle of a prompt"));

    const kv::SavedState swapped_out = track.sequence->save(track.sequence->end());
    track = {};
    track = rig.start();
    track.sequence->restore(std::span(tokens).first(200), swapped_out);
    EXPECT_FALSE(track.sequence->is_whole());
    prefill_at_half_depth(rig, track, tokens, 30);
    EXPECT_TRUE(goes_on_as(rig, std::move(track), want));
}

TEST_P(V41, ASessionResumesOrRepeatsACancelledPrefill) {
    engine::Engine engine = load({.chunk = 64});
    const engine::GenerateRequest request{{.seed = 3}, 5};
    for (const auto& [length, reused] : {std::pair(v41_length, 192), {200, 0}}) {
        const Tokens prompt = first_of(tokens, length);
        const Tokens want = engine.open_session().generate(prompt, request).tokens;
        engine::Session session = engine.open_session();
        session.prefill(tokens, {.on_chunk = [](int done, int /*total*/) { return done < 192; }});
        EXPECT_EQ(session.prefill(prompt).reused, reused);
        EXPECT_EQ(session.generate(prompt, request).tokens, want);
    }
}

TEST_P(V41, RequestsThatShareStepsCachesAndDraftsGetTheirColdAnswers) {
    engine::Engine plain = load({.chunk = 64});
    engine::Engine busy = load({.chunk = 64, .sequences = 4, .draft = "synthetic", .draft_width = 4});
    Served cold(plain), served(busy, {.cache = {.interval = 96}, .mixed_chunk = 24});
    std::vector<Tokens> prompts{tokens, random_tokens(30, 2), joined(first_of(tokens, 200), random_tokens(40, 3)),
                                joined(first_of(tokens, 100), random_tokens(150, 4))};
    for (int round = 0; round < 2; ++round) {
        std::vector<std::shared_ptr<Recorder>> answers;
        for (const Tokens& prompt : prompts) {
            answers.push_back(served.submit(job_for(prompt, 12)));
            served->advance();
        }
        served.finish();
        for (size_t i = 0; i < prompts.size(); ++i) {
            EXPECT_TRUE(same_output(*answers[i], cold.ask_uncached(job_for(prompts[i], 12))))
                << "round " << round << ", prompt " << i;
            EXPECT_TRUE(round == 0 ||
                        answers[i]->outcome.value_or(engine::Outcome{}).cached >= std::ssize(prompts[i]) - 20)
                << i;
            prompts[i] = joined(joined(prompts[i], answers[i]->tokens), random_tokens(7, i));
        }
    }
}

// Prompts of this length have chunks that are far from any snapshot.
using LongV41 = V41;
TEST_P(LongV41, APromptThatIsCancelledOrPreemptedLeavesNoPartialStateInTheCache) {
    constexpr int length = 1500;
    engine::Options options{.chunk = 128, .max_context = 1536, .sequences = 2};
    engine::Engine roomy = load(options);
    options.pool_tokens = 1792;
    engine::Engine tight = load(options);
    Served cold(roomy), served(tight, {.cache = {.interval = 200}, .mixed_chunk = 2});
    const Tokens prompt = random_tokens(length, 5), other = random_tokens(120, 6);

    const auto cancelled = served.submit(job_for(prompt));
    for (int step = 0; step < 3; ++step) served->advance();
    cancelled->ticket.cancel();
    served.finish();
    // It stopped at 384, after a snapshot of the interval and one of its tail.
    for (const auto& [shorter, cached] : {std::pair(first_of(prompt, 390), 256), {first_of(prompt, 230), 200}}) {
        const engine::Job job = job_for(shorter);
        const Recorder resumed = served.ask(job);
        EXPECT_EQ(resumed.outcome.value_or(engine::Outcome{}).cached, cached);
        EXPECT_TRUE(same_output(resumed, cold.ask_uncached(job)));
    }

    // The answer grows into the pages that the later prompt was admitted with.
    engine::Job uncached = job_for(prompt);
    uncached.uses_cache = false;
    const auto first = served.submit(job_for(other, 300));
    while (first->tokens.empty()) served->advance();
    const auto second = served.submit(uncached);
    served.finish();
    EXPECT_THAT(served.take_log(), testing::HasSubstr("pre-empted"));
    EXPECT_TRUE(same_output(*second, cold.ask_uncached(job_for(prompt))));
}

ON_EACH_DEVICE(V41);
ON_EACH_DEVICE(LongV41);

}  // namespace
}  // namespace tandem::test

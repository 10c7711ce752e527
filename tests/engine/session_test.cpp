// Chunks, reuse, cancellation and generation, through the public interface.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "engine/harness.h"
#include "experts/hotness.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using engine::Generation;
using engine::PrefillReport;
using engine::Stop;

class Sessions : public DeviceTest {
protected:
    static engine::Engine load(int context = 128, int sequences = 1) {
        return load_engine(small_model,
                           {.device = device(), .chunk = 16, .max_context = context, .sequences = sequences});
    }
};
using LongSessions = Sessions;

engine::ChunkCallback note_ends_in(std::vector<int>& ends) {
    return [&ends](int done, int /*total*/) {
        ends.push_back(done);
        return true;
    };
}

Tokens held_by(const engine::Session& session) { return {session.tokens().begin(), session.tokens().end()}; }

TEST_P(Sessions, ChunksEndOnlyAtTheLimitAndAtCuts) {
    std::vector<int> ends;
    load().open_session().prefill(random_tokens(50), {.cuts = {37, 0, 5, 5, 50, 90}, .on_chunk = note_ends_in(ends)});
    EXPECT_EQ(ends, (std::vector{5, 21, 37, 50}));
}

TEST_P(LongSessions, APromptThatFitsIsOneChunkWhateverRowsAreWanted) {
    const std::optional<int> chunk = device() == "cpu" ? std::optional(2048) : std::nullopt;
    engine::Session session = load_engine(small_model, {.device = device(), .chunk = chunk}).open_session();
    std::vector<float> logits;
    const PrefillReport report =
        session.prefill(random_tokens(2048), {.on_logits = collect_into(logits), .logits_from = 1920});
    EXPECT_EQ(report.chunks, 1);
    EXPECT_EQ(logits.size(), 128 * 384U);
}

TEST_P(Sessions, GivesLogitsOnlyFromTheWantedPosition) {
    engine::Session session = load().open_session();
    const Tokens prompt = random_tokens(40);
    std::vector<float> all, last;
    session.prefill(prompt, {.on_logits = collect_into(all)});
    session.prefill(prompt, {.on_logits = collect_into(last), .logits_from = 13});
    EXPECT_TRUE(std::ranges::equal(last, std::span(all).subspan(13 * 384)));
}

TEST_P(Sessions, CancellingKeepsWhatIsDoneForTheRetry) {
    engine::Engine engine = load(128, 2);
    engine::Session session = engine.open_session();
    const Tokens prompt = random_tokens(50);
    const Generation cancelled = session.generate(prompt, {.on_chunk = [](int done, int) { return done < 32; }});
    EXPECT_EQ(cancelled.stop, Stop::Cancelled);
    EXPECT_TRUE(cancelled.tokens.empty());
    EXPECT_EQ(session.length(), 32);

    const Generation retried = session.generate(prompt, {.max_tokens = 8});
    EXPECT_EQ(retried.prefill.reused, 32);
    EXPECT_EQ(retried.prefill.computed, 18);
    EXPECT_EQ(retried.tokens, engine.open_session().generate(prompt, {.max_tokens = 8}).tokens);
}

TEST_P(Sessions, ReusesThePrefixThatItCanRollBackTo) {
    engine::Engine engine = load(128, 2);
    engine::Session session = engine.open_session();
    const auto reused_for = [&](const Tokens& prompt) {
        const Generation answer = session.generate(prompt, {.max_tokens = 3});
        EXPECT_EQ(answer.tokens, engine.open_session().generate(prompt, {.max_tokens = 3}).tokens);
        return answer.prefill.reused;
    };
    Tokens prompt = random_tokens(20);
    EXPECT_EQ(reused_for(prompt), 0);
    EXPECT_EQ(reused_for(prompt), 19) << "the same again";
    prompt[17] ^= 1;
    EXPECT_EQ(reused_for(prompt), 17) << "a recent change";
    prompt = held_by(session);
    prompt.insert(prompt.end(), {7, 8, 9});
    EXPECT_EQ(reused_for(prompt), 22) << "the next turn";
    prompt[5] ^= 1;
    EXPECT_EQ(reused_for(prompt), 0) << "a change beyond the rings' reach";
}

TEST_P(Sessions, TheSeedDecidesTheText) {
    engine::Session session = load().open_session();
    const auto answer = [&](const engine::Sampling& sampling) {
        return session.generate(random_tokens(5), {.sampling = sampling, .max_tokens = 16}).tokens;
    };
    EXPECT_EQ(answer({.seed = 1}), answer({.seed = 1}));
    EXPECT_NE(answer({.seed = 1}), answer({.seed = 2}));
    const Tokens greedy = answer({.seed = 1, .temperature = 0});
    EXPECT_EQ(answer({.seed = 2, .temperature = 0}), greedy);
    EXPECT_EQ(answer({.seed = 3, .top_k = 1}), greedy);
    EXPECT_EQ(answer({.seed = 4, .top_p = 0}), greedy);
    EXPECT_EQ(answer({.seed = 5, .min_p = 1}), greedy);
}

TEST_P(Sessions, GreedyTextFollowsTheLargestLogits) {
    engine::Session session = load().open_session();
    const Tokens answer = session.generate(random_tokens(20), {.sampling{.temperature = 0}, .max_tokens = 9}).tokens;
    Tokens largest;
    const auto note_largest = [&](int /*position*/, std::span<const float> logits) {
        largest.push_back(engine::Token(std::ranges::max_element(logits) - logits.begin()));
    };
    session.prefill(held_by(session), {.on_logits = note_largest, .logits_from = 19});
    EXPECT_EQ(largest, answer);
}

TEST_P(Sessions, APenaltyKeepsTheOutputFromRepeating) {
    engine::Session session = load().open_session();
    const auto different_tokens = [&](const engine::Sampling& sampling) {
        const Tokens answer = session.generate(random_tokens(5), {.sampling = sampling, .max_tokens = 20}).tokens;
        return std::set(answer.begin(), answer.end()).size();
    };
    EXPECT_EQ(different_tokens({.presence_penalty = 100}), 20U);
    EXPECT_EQ(different_tokens({.frequency_penalty = -100}), 1U);
}

TEST_P(Sessions, SaysWhyItStopped) {
    engine::Session session = load(24).open_session();
    const Tokens prompt = random_tokens(12);
    const Generation whole = session.generate(prompt, {});
    EXPECT_EQ(whole.stop, Stop::ContextFull);
    ASSERT_EQ(whole.tokens.size(), 13U);
    EXPECT_EQ(session.length(), 24);

    const Generation limited = session.generate(prompt, {.max_tokens = 4});
    EXPECT_EQ(limited.stop, Stop::MaxTokens);
    EXPECT_EQ(limited.tokens, Tokens(whole.tokens.begin(), whole.tokens.begin() + 4));
    EXPECT_EQ(limited.decode_steps, 3);

    const Generation ended = session.generate(prompt, {.end_token = whole.tokens[2]});
    EXPECT_EQ(ended.stop, Stop::EndToken);
    EXPECT_EQ(ended.tokens, Tokens(whole.tokens.begin(), std::ranges::find(whole.tokens, whole.tokens[2]) + 1));

    Tokens streamed;
    const auto take_two = [&](engine::Token token) {
        streamed.push_back(token);
        return streamed.size() < 2;
    };
    const Generation cancelled = session.generate(prompt, {.on_token = take_two});
    EXPECT_EQ(cancelled.stop, Stop::Cancelled);
    EXPECT_EQ(streamed, Tokens(whole.tokens.begin(), whole.tokens.begin() + 2));
    EXPECT_EQ(cancelled.tokens, streamed);
}

TEST_P(Sessions, ARefusalChangesNothing) {
    engine::Engine engine = load(24);
    engine::Session session = engine.open_session();
    const Tokens prompt = random_tokens(20);
    session.prefill(prompt);
    EXPECT_EQ(refusal([&] { session.prefill(Tokens(25)); }),
              "the prompt has 25 tokens, but the context is 24; raise --max-ctx");
    EXPECT_EQ(refusal([&] {
                  session.generate(Tokens{1, 384}, {});
              }),
              "token id 384 at position 1 is out of range: the vocabulary has 384 tokens");
    EXPECT_EQ(refusal([&] { session.generate({}, {}); }), "the prompt has no tokens");
    EXPECT_NE(refusal([&] { session.generate(Tokens{1}, {.sampling{.top_p = 2}}); }), "");
    EXPECT_NE(refusal([&] { session.generate(Tokens{1}, {.max_tokens = 0}); }), "");
    EXPECT_NE(refusal([&] { session.decode(Tokens(5)); }), "");
    EXPECT_NE(refusal([&] { session.decode(Tokens{-1}); }), "");
    EXPECT_THROW((void)engine.open_session(), RunError);
    EXPECT_EQ(held_by(session), prompt);
}

TEST_P(Sessions, TimingOperationsChangesNoResult) {
    engine::Engine engine = load();
    engine::Session session = engine.open_session();
    const Tokens prompt = random_tokens(40);
    const Tokens untimed = session.generate(prompt, {.max_tokens = 4}).tokens;
    session.truncate(0);
    engine.time_operations(true);
    EXPECT_EQ(session.generate(prompt, {.max_tokens = 4}).tokens, untimed);

    double bytes = 0;
    for (const engine::OperationTime& operation : engine.operation_times()) {
        EXPECT_GE(operation.seconds, 0) << operation.name;
        // The hyper-connections' weights are F16 in the file and float32 once loaded.
        bytes += double(operation.bytes) / (operation.name == "mix_streams" ? 2 : 1);
    }
    // The two counts are independent, and only the first includes the KV cache.
    EXPECT_NEAR(bytes / double(engine.file().bytes_per_token(session.length())), 1, 0.02);
    EXPECT_EQ(engine.distinct_experts(), 6);
}

TEST_P(Sessions, FewerRoutesAreTheFirstOfTheModels) {
    const auto first_layer = [](int routes) {
        engine::Engine engine =
            load_engine(small_model, {.device = device(), .count_routes = true, .expert_top_k = routes});
        engine.open_session().prefill(Tokens{7});
        return experts::parse_hotness(engine.hotness(), "", 4, 16).counts[0];
    };
    const gguf::Container file = models::make_synthetic(small_model);
    const auto table = std::ranges::find(file.tensors, "blk.0.ffn_gate_tid2eid.weight", &gguf::Tensor::name);
    std::array<int32_t, 6> listed{};
    table->read(7 * sizeof listed, std::as_writable_bytes(std::span(listed)));
    for (const int routes : {1, 4, 6}) {
        experts::Hotness want(1, 16);
        want.add(0, std::span(listed).first(routes));
        EXPECT_EQ(first_layer(routes), want.counts[0]) << routes;
    }
}

ON_EACH_DEVICE(Sessions);
ON_EACH_DEVICE(LongSessions);

}  // namespace
}  // namespace tandem::test

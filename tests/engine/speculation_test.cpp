// A drafter changes a generation's speed, and nothing else.
#include <gmock/gmock.h>

#include "engine/rig.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

using engine::max_draft_width;
using engine::Token;

class Speculation : public DeviceTest {
protected:
    static engine::Engine load(engine::Options options) {
        options.device = device();
        options.max_context = options.max_context.value_or(200);
        return load_engine(small_model, options);
    }
    // This drafter knows the output, and gets draft number `wrong(position)` wrong.
    static engine::Drafter scripted(const Tokens& answer, size_t prompt_length, std::function<size_t(size_t)> wrong) {
        return [=](std::span<const Token> text) {
            engine::Draft draft;
            for (size_t i = 0, at = text.size() - prompt_length; i < 5 && at + i < answer.size(); ++i)
                draft.tokens.push_back(answer[at + i] ^ int(i == wrong(text.size())));
            return draft;
        };
    }

    const Tokens prompt = random_tokens(21);
    const engine::Sampling warm{
        .seed = 5, .top_k = 50, .top_p = 0.95F, .repeat_penalty = 1.3F, .frequency_penalty = 0.2F};
};
using LongSpeculation = Speculation;
using LargeSpeculation = Speculation;

// From each start, a step of every width that keeps every number of rows; then plain steps that read what it left.
void expect_every_rejection_is_invisible(const std::string& device, std::span<const int> starts, int further) {
    const Tokens tokens = random_tokens(std::ranges::max(starts) + max_draft_width + further);
    Rig rig(small_model, ops::open_device(device), {.context = int(tokens.size()), .chunk = 512}, {}, true);
    for (const int start : starts) {
        const auto wanted = std::span(tokens).first(start + max_draft_width + further);
        const Outcome want = rig.decoded(wanted);
        for (int width = 2; width <= max_draft_width; ++width) {
            for (int kept = 1; kept <= width; ++kept) {
                Track track = rig.start();
                rig.prefill({&track}, {next_tokens(track, wanted, start)});
                Tokens step(&tokens[start], &tokens[start + width]);
                for (int row = kept; row < width; ++row) step[row] ^= 1;
                rig.decode({&track}, {step}, true);
                rig.truncate(track, start + kept);
                while (track.sequence->length() < std::ssize(wanted))
                    rig.decode({&track}, {next_tokens(track, wanted, 8)});
                ASSERT_TRUE(rig.identical(Rig::finish(std::move(track)), want))
                    << start << ", " << kept << " of " << width;
            }
        }
    }
}

TEST_P(LongSpeculation, EveryRejectionAtEachPhase) { expect_every_rejection_is_invisible(device(), {{4, 5, 6, 7}}, 9); }

// `tiny` selects from position 35.
TEST_P(LargeSpeculation, EveryRejectionAroundPageEndsAndWhileSelecting) {
    expect_every_rejection_is_invisible(device(), {{122, 123, 124, 125, 126, 127, 128, 129, 130}}, 130);
    expect_every_rejection_is_invisible(device(), {{250, 251, 252, 253, 254, 255, 256, 257, 258}}, 130);
}

TEST_P(LongSpeculation, ScriptedRejectionsGiveThePlainText) {
    for (const engine::Sampling& sampling : {warm, engine::Sampling{.temperature = 0}}) {
        const Tokens want = load({}).open_session().generate(prompt, {sampling, 130}).tokens;
        for (int width = 2; width <= max_draft_width; ++width) {
            const auto wrong = [](size_t position) { return position * position / 3 % 7; };
            const engine::Generation got = load({.draft_width = width})
                                               .open_session()
                                               .generate(prompt, {.sampling = sampling,
                                                                  .max_tokens = 130,
                                                                  .drafter = scripted(want, prompt.size(), wrong)});
            EXPECT_EQ(got.tokens, want) << "width " << width;
            EXPECT_GT(got.draft.accepted, 10);
            EXPECT_GT(got.draft.offered, got.draft.accepted);
            EXPECT_EQ(got.decode_steps + got.draft.accepted, 129);
        }
    }
}

TEST_P(Speculation, AnEndInsideABlockCutsTheStateToo) {
    const Tokens want = load({}).open_session().generate(prompt, {warm, 14}).tokens;
    const engine::Drafter right = scripted(want, prompt.size(), [](size_t) { return 9; });
    engine::Engine engine = load({.draft_width = 6});
    const auto expect_cut = [&](engine::GenerateRequest request, engine::Stop stop) {
        engine::Session session = engine.open_session();
        request.drafter = right;
        const engine::Generation got = session.generate(prompt, request);
        EXPECT_EQ(got.tokens, Tokens(want.begin(), want.begin() + 4));
        EXPECT_EQ(got.stop, stop);
        EXPECT_EQ(got.decode_steps, 1);
        EXPECT_EQ(session.length(), prompt.size() + 3);
        EXPECT_TRUE(session.can_truncate(session.length() - 1));
    };
    expect_cut({.sampling = warm, .max_tokens = 4}, engine::Stop::MaxTokens);
    expect_cut({.sampling = warm, .end_token = want[3]}, engine::Stop::EndToken);
    expect_cut({.sampling = warm, .end_tokens = {-1, want[3]}}, engine::Stop::EndToken);
    expect_cut({.sampling = warm, .on_token = [&](Token token) { return token != want[3]; }}, engine::Stop::Cancelled);

    const engine::Generation full = load({.max_context = 24, .draft_width = 6})
                                        .open_session()
                                        .generate(prompt, {.sampling = warm, .drafter = right});
    EXPECT_EQ(full.tokens, Tokens(want.begin(), want.begin() + 4));
    EXPECT_EQ(full.stop, engine::Stop::ContextFull);
}

TEST_P(LongSpeculation, ADrafterOfNoiseWithOneOwnerOrTwo) {
    const Tokens want = load({}).open_session().generate(prompt, {warm, 20}).tokens;
    std::vector<Tokens> drafts;
    for (const engine::Options& options : {engine::Options{.draft = "synthetic", .draft_width = 3},
                                           {.hot_experts = 5, .draft = "synthetic", .draft_width = 4},
                                           {.expert_device = device(), .hot_experts = 2, .draft = "synthetic"}}) {
        engine::Session session = load(options).open_session();
        const engine::Generation got = session.generate(prompt, {warm, 20});
        EXPECT_EQ(got.tokens, want);
        EXPECT_TRUE(!options.draft_width || got.draft.offered > 20);
        engine::Draft draft;
        session.decode_and_draft(Tokens{1, 2}, warm, draft);
        drafts.push_back(draft.tokens);
    }
    EXPECT_EQ(drafts.front().size(), 5U);
    EXPECT_THAT(drafts, testing::Each(drafts.front()));
}

TEST_P(LongSpeculation, ADrafterChangesNeitherChunksNorLogits) {
    const Tokens tokens = random_tokens(300);
    for (const auto mode : {engine::PrefillMode::Exact, engine::PrefillMode::Sparse}) {
        std::vector<float> with, without;
        engine::Options options{.max_context = 300, .prefill = mode};
        load(options).open_session().prefill(tokens, {.on_logits = collect_into(without)});
        options.draft = "synthetic";
        EXPECT_EQ(load(options).open_session().prefill(tokens, {.on_logits = collect_into(with)}).chunks, 1);
        EXPECT_TRUE(with == without);
    }
}

ON_EACH_DEVICE(Speculation);
ON_EACH_DEVICE(LongSpeculation);
ON_EACH_DEVICE(LargeSpeculation);

}  // namespace
}  // namespace tandem::test

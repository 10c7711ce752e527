// The promise of identical bits: how a position is computed never shows in its logits or in the state.
#include <random>

#include "engine/rig.h"
#include "ops/backends/cpu/cpu.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

// Past the window, the start of selection and the first page of `tiny`.
constexpr int short_length = 141;
// Past position 2051, where a top-k of 512 starts to leave rows out.
constexpr int long_length = 2190;

const models::SyntheticOptions wide_model{.preset = "slice", .layers = 3, .expert_count = 8};

class Identity : public DeviceTest {
protected:
    static Rig make_rig(const models::SyntheticOptions& model, const models::Capacity& capacity) {
        return {model, ops::open_device(device()), capacity};
    }
};
using LongIdentity = Identity;
using LargeIdentity = Identity;

// Chunks of up to `widest` tokens, with steps of decode between them if asked.
Outcome cut_at_random(Rig& rig, const Tokens& tokens, int widest, bool with_decode, uint64_t seed) {
    std::mt19937_64 random(seed);
    Track track = rig.start();
    for (bool decodes = with_decode; track.sequence->length() < std::ssize(tokens); decodes = with_decode && !decodes) {
        const auto run = next_tokens(track, tokens, 1 + int(random() % (decodes ? kv::rollback_slack : widest)));
        decodes ? rig.decode({&track}, {run}) : rig.prefill({&track}, {run});
    }
    return Rig::finish(std::move(track));
}

// Every step ends with wrong tokens, which are then taken back.
Outcome with_rollbacks(Rig& rig, const Tokens& tokens, uint64_t seed) {
    std::mt19937_64 random(seed);
    Track track = rig.start();
    while (track.sequence->length() < std::ssize(tokens)) {
        const auto right = next_tokens(track, tokens, int(random() % 4));
        const int kept = track.sequence->length() + int(right.size());
        Tokens step = random_tokens(int(right.size() + 1 + random() % (kv::rollback_slack - right.size())), random());
        std::ranges::copy(right, step.begin());
        rig.decode({&track}, {step});
        rig.truncate(track, kept);
    }
    return Rig::finish(std::move(track));
}

// Two sequences at different positions, in the same steps while both last.
void expect_sharing_is_invisible(Rig& rig, int length, int widest_chunk) {
    const Tokens first = random_tokens(length, 1), second = random_tokens(length, 2);
    const Outcome first_alone = rig.decoded(first), second_alone = rig.decoded(second);
    for (const bool decodes : {true, false}) {
        std::mt19937_64 random(3);
        Track a = rig.start(), b = rig.start();
        rig.prefill({&b}, {next_tokens(b, second, 37)});
        while (a.sequence->length() < length || b.sequence->length() < length) {
            const int most = (decodes ? kv::rollback_slack : widest_chunk) / 2;
            const std::vector runs{next_tokens(a, first, 1 + int(random() % most)),
                                   next_tokens(b, second, 1 + int(random() % most))};
            decodes ? rig.decode({&a, &b}, runs) : rig.prefill({&a, &b}, runs);
        }
        EXPECT_TRUE(rig.identical(Rig::finish(std::move(a)), first_alone)) << "first, decodes " << decodes;
        EXPECT_TRUE(rig.identical(Rig::finish(std::move(b)), second_alone)) << "second, decodes " << decodes;
    }
}

void expect_exact_prefill_is_decode(Rig& rig, const Tokens& tokens, std::initializer_list<int> chunks, int widest_cut) {
    const Outcome want = rig.decoded(tokens);
    for (const int chunk : chunks) EXPECT_TRUE(rig.identical(rig.prefilled(tokens, chunk), want)) << "chunk " << chunk;
    EXPECT_TRUE(rig.identical(cut_at_random(rig, tokens, widest_cut, false, 1), want)) << "random cuts";
    EXPECT_TRUE(rig.identical(cut_at_random(rig, tokens, widest_cut, true, 2), want)) << "random cuts and decode";
}

TEST_P(Identity, OtherTokensAreNoticed) {
    Rig rig = make_rig(small_model, {.context = 16});
    Tokens tokens = random_tokens(12);
    const Outcome want = rig.decoded(tokens);
    tokens[9] ^= 1;
    const std::string message = rig.identical(rig.decoded(tokens), want).message();
    EXPECT_NE(message.find("at 3 of 12 positions: 9 "), std::string::npos) << message;
    EXPECT_NE(message.find("layer 0 window at position 9 (1 of 12)"), std::string::npos) << message;
}

TEST_P(Identity, ExactPrefillWhileTopKExceedsTheHistory) {
    Rig rig = make_rig({.layers = 4, .top_k = 512}, {.context = 4096, .chunk = 129});
    expect_exact_prefill_is_decode(rig, random_tokens(short_length), {129}, 50);
}

TEST_P(Identity, SeveralBatchesThroughEachLayer) {
    Rig rig = make_rig(small_model, {.context = 80, .chunk = 9, .sequences = 2, .batches = 5});
    expect_sharing_is_invisible(rig, 80, 45);
}

TEST_P(Identity, RollbackThenOtherTokens) {
    Rig rig = make_rig(small_model, {.context = short_length + kv::rollback_slack});
    const Tokens tokens = random_tokens(short_length);
    EXPECT_TRUE(rig.identical(with_rollbacks(rig, tokens, 1), rig.decoded(tokens)));
}

TEST_P(Identity, GraniteInRowsChunksRollbacksAndSharedSteps) {
    for (const models::SyntheticOptions& model : {small_granite, small_granite_128}) {
        SCOPED_TRACE(model.preset);
        Rig rig = make_rig(model, {.context = short_length + kv::rollback_slack, .chunk = 129, .sequences = 2});
        const Tokens tokens = random_tokens(short_length);
        expect_exact_prefill_is_decode(rig, tokens, {8, 129}, 50);
        EXPECT_TRUE(rig.identical(with_rollbacks(rig, tokens, 1), rig.decoded(tokens))) << "rollback";
        expect_sharing_is_invisible(rig, 80, 45);
    }
}

TEST_P(LongIdentity, GraniteOverManyPagesAndInSeveralBatches) {
    const Tokens tokens = random_tokens(1100);
    Rig narrow = make_rig(small_granite, {.context = 1100});
    Rig wide = make_rig(small_granite, {.context = 32768, .chunk = 300, .batches = 3});
    EXPECT_TRUE(wide.identical(cut_at_random(wide, tokens, 900, true, 1), narrow.decoded(tokens)));
}

TEST_P(LargeIdentity, GraniteAtTheRealWidths) {
    for (const char* preset : {"granite", "granite-3b"}) {
        SCOPED_TRACE(preset);
        Rig rig = make_rig({.preset = preset, .layers = 2}, {.context = 600, .chunk = 512});
        expect_exact_prefill_is_decode(rig, random_tokens(600), {5, 129, 512}, 300);
    }
}

TEST_P(LongIdentity, OneToEightRows) {
    for (const auto experts : {models::SyntheticExperts::Q2, models::SyntheticExperts::Q4}) {
        Rig rig = make_rig({.experts = experts}, {.context = 270});
        const Tokens tokens = random_tokens(270);
        const Outcome want = rig.decoded(tokens);
        for (int rows = 2; rows <= kv::rollback_slack; ++rows)
            EXPECT_TRUE(rig.identical(rig.decoded(tokens, rows), want)) << rows << " rows, experts " << int(experts);
        EXPECT_TRUE(rig.identical(rig.prefilled(tokens, 8), want)) << "prefill, experts " << int(experts);
    }
}

TEST_P(LongIdentity, TwoSequencesSharingSteps) {
    Rig rig = make_rig({}, {.context = 270, .chunk = 100, .sequences = 2});
    expect_sharing_is_invisible(rig, 270, 100);
}

TEST_P(LongIdentity, ExactPrefillPastTheRealStartOfSelection) {
    Rig rig = make_rig({.layers = 3, .top_k = 512}, {.context = long_length, .chunk = 2048});
    const Tokens tokens = random_tokens(long_length);
    EXPECT_TRUE(rig.identical(rig.prefilled(tokens, 2048), rig.decoded(tokens)));
}

TEST_P(LargeIdentity, ExactPrefillWithTopK8) {
    Rig rig = make_rig(small_model, {.context = long_length, .chunk = 2048});
    expect_exact_prefill_is_decode(rig, random_tokens(long_length), {1, 3, 127, 128, 129, 2048}, 300);
}

TEST_P(LargeIdentity, ExactPrefillWithTopK512) {
    Rig rig = make_rig({.experts = models::SyntheticExperts::Q4, .layers = 4, .top_k = 512},
                       {.context = long_length, .chunk = 2048});
    expect_exact_prefill_is_decode(rig, random_tokens(long_length), {1, 3, 127, 128, 129, 2048}, 300);
}

TEST_P(LongIdentity, ThePlannedSizesDoNotShow) {
    const Tokens tokens = random_tokens(270);
    Rig narrow = make_rig({}, {.context = 270});
    Rig wide = make_rig({}, {.context = 131072, .chunk = 512, .sequences = 2});
    EXPECT_TRUE(wide.identical(cut_at_random(wide, tokens, 100, true, 1), narrow.decoded(tokens)));
}

TEST_P(LongIdentity, SparsePrefillIsDeterministic) {
    const Tokens tokens = random_tokens(700);
    const models::Capacity capacity{.context = 700, .chunk = 512, .prefill = PrefillMode::Sparse};
    Rig rig = make_rig({}, capacity);
    const Outcome want = rig.prefilled(tokens, 512);
    EXPECT_TRUE(rig.identical(rig.prefilled(tokens, 512), want)) << "again";
    EXPECT_TRUE(rig.identical(make_rig({}, capacity).prefilled(tokens, 512), want)) << "after another load";
}

TEST_P(LongIdentity, DensePrefillIsSparseWithNothingLeftOut) {
    const Tokens tokens = random_tokens(1100);
    Rig dense = make_rig(small_model, {.context = 1100, .chunk = 512, .prefill = PrefillMode::Dense});
    Rig sparse = make_rig({.layers = 4, .top_k = 512}, {.context = 1100, .chunk = 512, .prefill = PrefillMode::Sparse});
    EXPECT_TRUE(dense.identical(dense.prefilled(tokens, 512), sparse.prefilled(tokens, 512)));
}

TEST_P(LargeIdentity, RowsRollbackAndSharingAtTheRealWidths) {
    Rig rig = make_rig(wide_model, {.context = short_length + kv::rollback_slack, .chunk = 64, .sequences = 2});
    const Tokens tokens = random_tokens(short_length);
    const Outcome want = rig.decoded(tokens);
    for (const int rows : {2, 5, 8}) EXPECT_TRUE(rig.identical(rig.decoded(tokens, rows), want)) << rows << " rows";
    EXPECT_TRUE(rig.identical(with_rollbacks(rig, tokens, 1), want)) << "rollback";
    expect_sharing_is_invisible(rig, 60, 64);
}

TEST_P(LargeIdentity, ExactPrefillAtTheRealWidths) {
    Rig rig = make_rig(wide_model, {.context = long_length, .chunk = 2048});
    expect_exact_prefill_is_decode(rig, random_tokens(long_length), {129, 2048}, 700);
}

ON_EACH_DEVICE(Identity);
ON_EACH_DEVICE(LongIdentity);
ON_EACH_DEVICE(LargeIdentity);

// Decode and prefill in turn, on each of these CPU back ends.
void expect_the_same_on(const std::vector<ops::cpu::Options>& variants, const models::SyntheticOptions& model) {
    const Tokens tokens = random_tokens(short_length);
    const models::Capacity capacity{.context = short_length, .chunk = 64};
    const Outcome want = Rig(model, ops::cpu::make_backend({}), capacity).decoded(tokens);
    for (const ops::cpu::Options& options : variants) {
        Rig rig(model, ops::cpu::make_backend(options), capacity);
        EXPECT_TRUE(rig.identical(cut_at_random(rig, tokens, 64, true, 1), want))
            << options.threads << " threads, " << (options.instruction_set ? name_of(*options.instruction_set) : "");
    }
}

std::vector<ops::cpu::Options> each_instruction_set() {
    std::vector<ops::cpu::Options> variants;
    for (const auto instruction_set : ops::cpu::supported_instruction_sets()) variants.push_back({0, instruction_set});
    return variants;
}

TEST(CpuIdentity, ThreadCounts) { expect_the_same_on({{1, {}}, {2, {}}, {3, {}}, {7, {}}}, small_model); }

TEST(CpuIdentity, GraniteOnAnyThreadsAndInstructionSet) {
    std::vector<ops::cpu::Options> variants = each_instruction_set();
    variants.push_back({3, {}});
    expect_the_same_on(variants, small_granite);
    expect_the_same_on(variants, small_granite_128);
}

TEST(LongCpuIdentity, InstructionSets) {
    expect_the_same_on(each_instruction_set(), small_model);
    expect_the_same_on(each_instruction_set(), {.experts = models::SyntheticExperts::Q4, .layers = 4});
}

TEST(LargeCpuIdentity, ThreadsAndInstructionSetsAtTheRealWidths) {
    std::vector<ops::cpu::Options> variants = each_instruction_set();
    variants.push_back({3, {}});
    expect_the_same_on(variants, wide_model);
}

}  // namespace
}  // namespace tandem::test

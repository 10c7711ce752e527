// Steps of up to 64 rows, and steps that mix answers with prompts, change no request's output.
#include <gmock/gmock.h>

#include "engine/internals.h"
#include "engine/rig.h"
#include "engine/serving.h"
#include "engine/wrapped_device.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

using engine::Job;
using Kind = engine::Run::Kind;

// A CPU that claims to capture graphs, so its steps are padded as a GPU's are. It also watches what they move.
class PaddingCpu final : public WrappedDevice {
public:
    PaddingCpu() : WrappedDevice(ops::open_device("cpu", 1)) {}

    size_t largest_download = 0;
    int padding_routes = 0;

    [[nodiscard]] bool captures_graphs() const override { return true; }
    void download(void* into, const void* from, size_t bytes) override {
        largest_download = std::max(largest_download, bytes);
        WrappedDevice::download(into, from, bytes);
    }
    void run_any(const ops::AnyOperation& op) override {
        WrappedDevice::run_any(op);
        if (op.name != ops::Route::name) return;
        const auto& route = *static_cast<const ops::Route*>(op.arguments);
        padding_routes +=
            int(std::count(route.chosen, route.chosen + ptrdiff_t(route.rows.count) * route.used, ops::no_expert));
    }
};

engine::Engine load_on(std::shared_ptr<ops::Backend> device, engine::ModelFile file, engine::Options options) {
    options.device = "cpu";
    const auto runtime = std::make_shared<engine::Runtime>(std::move(file), options);
    runtime->main = ops::DeviceHandle(std::move(device));
    engine::Engine engine(runtime);
    engine.load();
    return engine;
}

// Their lengths differ, so the steps shrink through every count of rows. Some have biases, and some no scores.
std::vector<Job> varied_jobs(int count) {
    std::vector<Job> jobs;
    for (int i = 0; i < count; ++i) {
        Job& job = jobs.emplace_back(job_for(random_tokens(2 + i % 7, i), 3 + i / 8 + i % 3));
        job.sampling = {.seed = uint64_t(i), .temperature = float(i % 3), .repeat_penalty = 1 + float(i % 2)};
        if (i % 5 == 0) job.biases = {{i, 9}, {i + 1, 8}};
        job.alternatives = i % 4 == 3 ? std::nullopt : std::optional(i % 6);
    }
    return jobs;
}

// All jobs start together. When the first has ended, a long prompt takes its place and shares the others' steps.
void expect_same_among_63_others(engine::Engine& engine) {
    std::vector<Job> jobs = varied_jobs(engine::max_sequences);
    jobs.push_back(job_for(random_tokens(150, 99), 3));
    std::vector<Recorder> alone;
    for (Served served(engine); const Job& job : jobs) alone.push_back(served.ask_uncached(job));

    Served served(engine, {.mixed_chunk = 60});
    std::vector<std::shared_ptr<Recorder>> together;
    for (const Job& job : jobs) together.push_back(served.submit(job));
    uint64_t most_tokens = 0;
    int mixed_steps = 0;
    for (engine::Statistics before = served->statistics(); served->advance(); before = served->statistics()) {
        const engine::Statistics after = served->statistics();
        const bool prefilled = after.prefilled_tokens > before.prefilled_tokens;
        if (!prefilled) most_tokens = std::max(most_tokens, after.generated_tokens - before.generated_tokens);
        mixed_steps += int(prefilled && after.decode_steps > before.decode_steps);
    }
    EXPECT_EQ(most_tokens, 64U);
    EXPECT_GE(mixed_steps, 3);
    EXPECT_EQ(served->statistics().drafts_offered > 0, engine.plan().draft != "none");
    for (size_t i = 0; i < jobs.size(); ++i) EXPECT_TRUE(same_output(*together[i], alone[i])) << "job " << i;
}

engine::Options for_64(engine::Options options) {
    options.sequences = engine::max_sequences;
    options.max_context = 512;
    if (options.draft != "none") options.draft_width = 4;
    return options;
}

class Batching : public DeviceTest {
protected:
    static void expect_same(const models::SyntheticOptions& model, engine::Options options) {
        options.device = device();
        engine::Engine engine = load_engine(model, for_64(options));
        expect_same_among_63_others(engine);
    }
};
using LongBatching = Batching;
using LargeBatching = Batching;

TEST_P(Batching, AloneAndAmong63Others) { expect_same(small_model, {}); }
TEST_P(LongBatching, AloneAndAmong63OthersWithDrafts) { expect_same(small_model, {.draft = "synthetic"}); }
TEST_P(LongBatching, AloneAndAmong63OthersWithTwoOwners) { expect_same(small_model, {.hot_experts = 3}); }

TEST_P(LongBatching, AloneAndAmong63OthersWithTwoOwnersAndDrafts) {
    expect_same(small_model, {.hot_experts = 3, .draft = "synthetic"});
    expect_same(small_model, {.expert_device = device(), .hot_experts = 3, .draft = "synthetic"});
}

TEST_P(LongBatching, AloneAndAmong63OthersForGranite) {
    expect_same(small_granite, {});
    expect_same(small_granite_128, {.hot_experts = 3, .draft = "ngram"});
}

TEST_P(LargeBatching, AloneAndAmong63OthersAtTheRealWidths) {
    const models::SyntheticOptions wide{.preset = "slice", .layers = 4, .expert_count = 32};
    expect_same(wide, {.draft = "synthetic"});
    expect_same(wide, {.hot_experts = 8, .draft = "synthetic"});
}

TEST_P(LongBatching, OneRunOfUpTo64Rows) {
    for (const models::SyntheticOptions& model : {small_model, small_granite}) {
        Rig rig(model, ops::open_device(device()), {.context = 200});
        const Tokens tokens = random_tokens(200);
        const Outcome want = rig.decoded(tokens);
        for (const int rows : {9, 16, 17, 33, 64}) EXPECT_TRUE(rig.identical(rig.decoded(tokens, rows), want)) << rows;
    }
}

// Gives each sequence's draft after a prompt and after a verify step, in steps of `at_once` sequences.
std::vector<engine::Draft> drafts_of(Rig& rig, int sequences, int at_once) {
    std::vector<engine::Draft> drafts;
    for (int first = 0; first < sequences; first += at_once) {
        std::vector<Track> tracks;
        std::vector<Tokens> texts;
        for (int i = first; i < first + at_once; ++i) {
            tracks.push_back(rig.start());
            texts.push_back(random_tokens(40, i));
        }
        drafts.resize(drafts.size() + 2 * size_t(at_once));
        for (const Kind kind : {Kind::LastChunk, Kind::Decode}) {
            std::vector<Track*> all;
            std::vector<engine::Run> runs;
            for (int i = 0, own = first; i < at_once; ++i, ++own) {
                all.push_back(&tracks[i]);
                runs.push_back(
                    {.tokens = next_tokens(tracks[i], texts[i], kind == Kind::Decode ? 1 + own % 5 : 3 + own),
                     .kind = kind,
                     .sampling = {{.seed = uint64_t(own)}},
                     .drafts = true});
            }
            const std::vector<engine::RunResult> results = rig.step(all, runs);
            for (int i = 0; i < at_once; ++i) drafts[2 * (first + i) + int(kind == Kind::Decode)] = results[i].draft;
        }
    }
    return drafts;
}

TEST_P(Batching, TheDrafterGivesTheSameDraftsAloneAndInABatch) {
    Rig rig(small_model, ops::open_device(device()), {.context = 40, .chunk = 128, .sequences = 12}, {}, true);
    const std::vector<engine::Draft> alone = drafts_of(rig, 12, 1), together = drafts_of(rig, 12, 12);
    for (size_t i = 0; i < alone.size(); ++i) {
        ASSERT_EQ(alone[i].tokens.size(), 5U);
        EXPECT_EQ(together[i].tokens, alone[i].tokens) << i;
        EXPECT_EQ(together[i].confidences, alone[i].confidences) << i;
    }
}

TEST_P(Batching, AnAnswerGetsATokenInEveryStepOfALongPrompt) {
    engine::Engine engine = load_engine(small_model, {.device = device(), .max_context = 400, .sequences = 2});
    Served served(engine, {.mixed_chunk = 50});
    const auto answer = served.submit(job_for(random_tokens(5), 20));
    served->advance();
    const auto prompt = served.submit(job_for(random_tokens(320, 2), 1));
    for (size_t step = 1; step <= 7; ++step) {
        served->advance();
        EXPECT_EQ(answer->tokens.size(), 1 + step);
        EXPECT_EQ(served->statistics().prefilled_tokens, 5 + std::min<size_t>(50 * step, 320));
    }
    EXPECT_TRUE(prompt->outcome);
}

TEST_P(Batching, ShortPromptsShareOnePass) {
    engine::Engine engine =
        load_engine(small_model, {.device = device(), .max_context = 99, .sequences = 4, .hot_experts = 3});
    Served served(engine);
    for (int i = 0; i < 4; ++i) served.submit(job_for(random_tokens(20 + i, i), 1));
    served->advance();
    EXPECT_EQ(served->statistics().finished, 4U);
}

// Gives the prompt tokens that each step computes, when two prompts arrive five steps apart beside a running answer.
std::vector<uint64_t> prefilled_by_step(engine::Engine& engine, int mixed_chunk) {
    const std::vector jobs{job_for(random_tokens(5), 30), job_for(random_tokens(20, 2)), job_for(random_tokens(25, 3))};
    std::vector<Recorder> alone;
    for (Served served(engine); const Job& job : jobs) alone.push_back(served.ask_uncached(job));

    Served served(engine, {.mixed_chunk = mixed_chunk});
    std::vector<std::shared_ptr<Recorder>> together;
    std::vector<uint64_t> prefilled;
    for (int step = 0; step < 20; ++step) {
        if (step == 0 || step == 1 || step == 6) together.push_back(served.submit(jobs[together.size()]));
        const uint64_t before = served->statistics().prefilled_tokens;
        served->advance();
        prefilled.push_back(served->statistics().prefilled_tokens - before);
    }
    served.finish();
    for (size_t i = 0; i < jobs.size(); ++i) EXPECT_TRUE(same_output(*together[i], alone[i])) << "job " << i;
    return prefilled;
}

TEST_P(Batching, PromptsThatArriveApartShareOnePassOnlyWithColdExpertsAndRoom) {
    engine::Options options{.device = device(), .chunk = 64, .max_context = 99, .sequences = 4};
    engine::Engine one_owner = load_engine(small_model, options);
    options.hot_experts = 3;
    engine::Engine two_owners = load_engine(small_model, options);
    std::vector<uint64_t> at_once(20), gathered(20);
    at_once[0] = gathered[0] = 5;
    at_once[1] = 20;
    at_once[6] = 25;
    gathered[17] = 45;
    EXPECT_EQ(prefilled_by_step(one_owner, 64), at_once);
    EXPECT_EQ(prefilled_by_step(two_owners, 63), at_once);
    EXPECT_EQ(prefilled_by_step(two_owners, 64), gathered);
}

ON_EACH_DEVICE(Batching);
ON_EACH_DEVICE(LongBatching);
ON_EACH_DEVICE(LargeBatching);

TEST(LongPadding, RoutesToNoExpertAndChangesNothing) {
    for (const auto& [model, options] :
         {std::pair(small_model, engine::Options{.hot_experts = 3, .draft = "synthetic"}),
          std::pair(small_granite, engine::Options{})}) {
        const auto device = std::make_shared<PaddingCpu>();
        engine::Engine engine = load_on(device, engine::ModelFile(models::make_synthetic(model)), for_64(options));
        expect_same_among_63_others(engine);
        EXPECT_GT(device->padding_routes, 0);
    }
}

// Rejects every free sample, and allows the tokens from 1000 to 1003.
class FourTokens : public text::Guide {
    std::optional<engine::Token> review(engine::Token /*sampled*/) override { return std::nullopt; }
    void mask(std::span<float> /*logits*/) override { ADD_FAILURE() << "the logits came to the host"; }
    bool mask_bits(std::span<uint32_t> allowed) override {
        allowed[1000 / 32] = 0xfU << (1000 % 32);
        return true;
    }
    void advance(engine::Token /*kept*/) override {}
};

TEST(Steering, MasksBiasesAndLogProbabilitiesNeedNoRowOfLogitsOnTheHost) {
    const auto device = std::make_shared<PaddingCpu>();
    engine::Engine engine = load_on(device, engine::ModelFile("mini"), {.max_context = 64});
    Job job = job_for(random_tokens(9), 12);
    job.guide = std::make_shared<FourTokens>();
    job.biases = {{1002, 50}, {7, 90}};
    job.scores_prompt = true;
    const Recorder got = Served(engine).ask_uncached(job);
    EXPECT_THAT(got.tokens, testing::AllOf(testing::SizeIs(12), testing::Each(1002)));
    EXPECT_EQ(got.prompt_scores.size(), 8U);
    EXPECT_LT(device->largest_download, engine.file().vocabulary() * sizeof(float) / 2);

    std::vector<float> logits;
    engine.open_session().prefill(job.prompt, {.on_logits = collect_into(logits), .logits_from = 8});
    const engine::ScoredToken first = engine::score(logits, 1002, 3);
    EXPECT_EQ(got.scores[0], first.log_probability);
    EXPECT_EQ(got.scores[3], first.alternatives[2].log_probability);
}

}  // namespace
}  // namespace tandem::test

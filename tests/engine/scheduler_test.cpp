// Requests that share an engine get the output that they would get alone.
#include <gmock/gmock.h>

#include <cmath>
#include <future>
#include <thread>

#include "base/error.h"
#include "engine/altered_cpu.h"
#include "engine/serving.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using engine::Job;
using engine::Stop;
using testing::HasSubstr;

class Scheduling : public DeviceTest {
protected:
    static engine::Engine load(engine::Options options = {}) {
        options.device = device();
        options.sequences = options.sequences > 1 ? options.sequences : 8;
        options.max_context = options.max_context.value_or(400);
        return load_engine(small_model, options);
    }

    // Gives the statistics of the shared run.
    static engine::Statistics expect_same_together(engine::Engine& engine, const std::vector<Job>& jobs) {
        std::vector<Recorder> alone;
        for (Served served(engine); const Job& job : jobs) alone.push_back(served.ask_uncached(job));
        Served served(engine);
        std::vector<std::shared_ptr<Recorder>> together;
        for (const Job& job : jobs) together.push_back(served.submit(job));
        served.finish();
        for (size_t i = 0; i < jobs.size(); ++i) EXPECT_TRUE(same_output(*together[i], alone[i])) << "job " << i;
        return served->statistics();
    }
};

// Allows only multiples of three, and forces the fifth token.
class Thirds : public text::Guide {
    std::optional<engine::Token> review(engine::Token sampled) override {
        return kept_ == 4 ? 1 : sampled % 3 == 0 ? std::optional(sampled) : std::nullopt;
    }
    void mask(std::span<float> logits) override {
        for (size_t token = 0; token < logits.size(); ++token)
            if (token % 3 != 0) logits[token] = -INFINITY;
    }
    void advance(engine::Token /*kept*/) override { ++kept_; }

    int kept_ = 0;
};

TEST_P(Scheduling, GivesASessionsTokensAndItsLogProbabilities) {
    engine::Engine engine = load();
    Job job = job_for(random_tokens(30));
    job.scores_prompt = true;
    std::vector<float> logits;
    const Tokens want = engine.open_session().generate(job.prompt, {job.sampling, job.max_tokens}).tokens;
    const Tokens text = joined(job.prompt, want);
    engine.open_session().prefill(text, {.on_logits = collect_into(logits)});
    const auto log_probability = [&](size_t position, std::optional<engine::Token> token) {
        const auto row = std::span(logits).subspan((position - 1) * 384, 384);
        double total = 0;
        for (const float logit : row) total += std::exp(double(logit));
        return (token ? row[*token] : std::ranges::max(row)) - std::log(total);
    };

    const Recorder got = Served(engine).ask(job);
    ASSERT_EQ(got.tokens, want);
    EXPECT_EQ(got.outcome->stop, Stop::MaxTokens);
    ASSERT_EQ(got.prompt_scores.size(), 29U);
    for (size_t p = 1; p < 30; ++p) EXPECT_NEAR(got.prompt_scores[p - 1], log_probability(p, text[p]), 1e-5);
    for (size_t i = 0; i < want.size(); ++i) {
        EXPECT_NEAR(got.scores[4 * i], log_probability(30 + i, want[i]), 1e-5);
        EXPECT_NEAR(got.scores[4 * i + 1], log_probability(30 + i, std::nullopt), 1e-5);
        EXPECT_GE(got.scores[4 * i + 2], got.scores[4 * i + 3]);
    }
}

TEST_P(Scheduling, AloneAndAmongSevenOthers) {
    std::vector<Job> jobs;
    for (int i = 0; i < 10; ++i) {
        jobs.push_back(job_for(random_tokens(5 + 9 * i, i), 30 - i));
        jobs.back().sampling = {.seed = uint64_t(i), .temperature = float(i % 3), .repeat_penalty = 1 + float(i % 2)};
    }
    for (const engine::Options& options : {engine::Options{},
                                           {.draft = "ngram", .draft_width = 4},
                                           {.hot_experts = 3, .draft = "synthetic", .draft_width = 3}}) {
        engine::Engine engine = load(options);
        const engine::Statistics shared = expect_same_together(engine, jobs);
        EXPECT_EQ(shared.finished, 10U);
        EXPECT_EQ(shared.generated_tokens, 255U);
        // One request at a time would need 245 steps. The last two start when the first two end, after 22 and 23.
        EXPECT_LE(shared.decode_steps, 44U);
        EXPECT_EQ(shared.drafts_offered > 0, options.draft != "none");
        EXPECT_EQ(shared.hot.empty(), !options.hot_experts);
    }
}

TEST_P(Scheduling, AFullPoolPreemptsTheLatestRequest) {
    engine::Engine engine = load({.max_context = 300, .pool_tokens = 384});
    const engine::Statistics shared =
        expect_same_together(engine, {job_for(random_tokens(60, 1), 80), job_for(random_tokens(62, 2), 80)});
    EXPECT_EQ(shared.paused, 1U);
}

// `long_one` follows `first`, and `short_one` follows `long_one`. Five decoding requests then take the pages that were
// meant for those two. Both are pre-empted before they start, and they return in the other order.
TEST_P(Scheduling, PreemptedRequestsDoNotWaitForEachOther) {
    engine::Engine engine = load({.chunk = 4, .max_context = 600, .pool_tokens = 13 * 128});
    Served served(engine);
    std::vector<std::shared_ptr<Recorder>> decoding;
    for (int i = 0; i < 5; ++i) decoding.push_back(served.submit(job_for(random_tokens(4, 10 + i), 300)));
    while (decoding.front()->tokens.size() < 110) served->advance();

    const Tokens text = random_tokens(390);
    const auto first = served.submit(job_for(first_of(text, 124), 1)), long_one = served.submit(job_for(text, 1)),
               short_one = served.submit(job_for(first_of(text, 250), 1));
    while (!first->outcome) served->advance();
    const uint64_t prefilled = served->statistics().prefilled_tokens;
    while (served->statistics().prefilled_tokens == prefilled) served->advance();
    for (const auto& recorder : decoding) recorder->ticket.cancel();
    for (int turn = 0; turn < 1000; ++turn) served->advance();
    EXPECT_TRUE(long_one->outcome && short_one->outcome);
}

TEST_P(Scheduling, ASmallRequestPassesOneThatWaitsForPages) {
    engine::Engine engine = load({.pool_tokens = 640});
    Served served(engine);
    const auto first = served.submit(job_for(random_tokens(260, 1), 120));
    const auto blocked = served.submit(job_for(random_tokens(260, 2), 1));
    const auto small = served.submit(job_for({1, 2}, 1));
    while (!small->outcome) served->advance();
    EXPECT_FALSE(first->outcome || blocked->outcome);
}

TEST_P(Scheduling, ACancellationCostsNoFurtherChunkOrStep) {
    engine::Engine engine = load({.chunk = 16, .sequences = 2});
    Served served(engine);
    const auto decoding = served.submit(job_for(random_tokens(5), 300));
    served->advance();
    const auto prefilling = served.submit(job_for(random_tokens(200, 2)));
    const auto queued = served.submit(job_for(random_tokens(9, 3)));
    while (served->statistics().prefilled_tokens == 5) served->advance();
    const engine::Statistics before = served->statistics();
    EXPECT_EQ(std::pair(before.running, before.waiting), std::pair(2, 1));

    for (const auto& recorder : {decoding, prefilling, queued}) recorder->ticket.cancel();
    served->advance();
    for (const auto& recorder : {decoding, prefilling, queued})
        EXPECT_EQ(recorder->outcome.value().stop, Stop::Cancelled);
    const engine::Statistics after = served->statistics();
    EXPECT_EQ(after.prefilled_tokens, before.prefilled_tokens);
    EXPECT_EQ(after.decode_steps, before.decode_steps);
    EXPECT_EQ(after.cancelled, 3U);
    EXPECT_FALSE(served->advance());
}

TEST_P(Scheduling, AGuideAndBiasesHoldUnderSpeculation) {
    engine::Engine engine = load({.draft = "ngram", .draft_width = 6});
    Served served(engine);
    const auto guided = [] {
        Job job = job_for(random_tokens(12), 40);
        job.guide = std::make_shared<Thirds>();
        job.biases = {{30, 14}, {31, 15}, {33, 14}};
        return job;
    };
    const Recorder got = served.ask(guided());
    EXPECT_TRUE(same_output(got, served.ask_uncached(guided())));
    EXPECT_GT(got.outcome->draft.accepted, 3);
    for (size_t i = 0; i < got.tokens.size(); ++i) EXPECT_TRUE(i == 4 ? got.tokens[i] == 1 : got.tokens[i] % 3 == 0);
    EXPECT_GT(std::ranges::count(got.tokens, 30) + std::ranges::count(got.tokens, 33), 30);
}

TEST_P(Scheduling, BadJobsAndAFullQueueAreRefused) {
    engine::Engine engine = load({.sequences = 2});
    Served served(engine, {.queue = 1});
    EXPECT_THAT(refusal([&] { served.submit(job_for(random_tokens(401))); }), HasSubstr("401 tokens"));
    EXPECT_THAT(refusal([&] { served.submit({.prompt = {1}, .biases = {{384, 1}}}); }), HasSubstr("token 384"));
    EXPECT_THAT(refusal([&] { served.submit({.prompt = {1}, .alternatives = 21}); }), HasSubstr("not 21"));
    for (int i = 0; i < 3; ++i) served.submit(job_for({1}, i));
    EXPECT_THROW(served.submit(job_for({1})), engine::QueueFull);
    served.finish();
    EXPECT_EQ(served.ask(job_for(random_tokens(398))).outcome->stop, Stop::ContextFull);
    EXPECT_EQ(served->statistics().rejected, 1U);
}

TEST_P(Scheduling, AFailingListenerEndsOnlyItsJob) {
    struct Failing : Recorder {
        bool on_token(const engine::ScoredToken& scored) override {
            if (tokens.size() == 2) fail("no more");
            return Recorder::on_token(scored);
        }
    };
    engine::Engine engine = load();
    Served served(engine);
    const auto failing = std::make_shared<Failing>();
    served->submit(job_for({1, 2}), failing);
    EXPECT_EQ(served.ask(job_for({3, 4})).tokens.size(), 6U);
    EXPECT_EQ(failing->outcome.value().error, "no more");
}

TEST_P(Scheduling, ListenersMayThrowAnything) {
    struct Foreign : Recorder {
        bool on_token(const engine::ScoredToken& /*scored*/) override { throw 1; }
        void on_end(const engine::Outcome& ended) override {
            Recorder::on_end(ended);
            throw 2;
        }
    };
    engine::Engine engine = load();
    Served served(engine);
    const std::array foreign{std::make_shared<Foreign>(), std::make_shared<Foreign>()};
    for (const auto& listener : foreign) served->submit(job_for({1, 2}), listener);
    EXPECT_EQ(served.ask(job_for({3, 4})).tokens.size(), 6U);
    for (const auto& listener : foreign) EXPECT_THAT(listener->outcome.value().error, HasSubstr("unknown type"));
    EXPECT_EQ(served->statistics().waiting, 0);
}

TEST(SchedulerStatistics, AFailedQueryOfTheGpuEndsNoJob) {
    const auto device = std::make_shared<AlteredCpu>();
    engine::Engine engine = load_engine_on(device, small_model, {.max_context = 100});
    device->poses_as_gpu = true;
    Served served(engine);
    device->before_info = [] { fail("the driver is busy"); };
    for (int i = 0; i < 2; ++i) EXPECT_EQ(served.ask(job_for({1, 2})).outcome.value().stop, Stop::MaxTokens);
    EXPECT_EQ(served->statistics().finished, 2U);
    EXPECT_THAT(served.take_log(), HasSubstr("the driver is busy"));
}

TEST_P(Scheduling, DrainingFinishesWhatWasAccepted) {
    engine::Engine engine = load();
    Served served(engine);
    std::vector<std::shared_ptr<Recorder>> recorder;
    std::jthread client([&] {
        for (int i = 0; i < 12; ++i) recorder.push_back(served.submit(job_for(random_tokens(4, i), 3)));
        served->drain();
    });
    served->run();
    client.join();
    for (const auto& each : recorder) EXPECT_EQ(each->outcome.value().generated, 3);
    EXPECT_THROW(served.submit(job_for({1})), engine::QueueFull);
}

// The thread that reads a damaged page logs that, and this log holds it there until the other request has ended.
TEST_P(Scheduling, AReadFromDiskHoldsUpNobodyElse) {
    engine::Engine engine = load();
    const TemporaryFolder folder;
    engine::ServingOptions options{.cache = {.folder = folder / "cache"}};
    const Job stored = job_for(random_tokens(140));
    const Recorder want = Served(engine, options).ask(stored);
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "cache"))
        if (file.path().extension() == ".page") std::filesystem::resize_file(file.path(), 100);

    std::promise<void> release;
    options.log = [released = release.get_future().share()](std::string_view line) {
        if (line.find("damaged") == std::string_view::npos) return;
        EXPECT_EQ(released.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    };
    engine::Scheduler scheduler(engine, options);
    const auto reading = std::make_shared<Recorder>(), abandoned = std::make_shared<Recorder>(),
               other = std::make_shared<Recorder>();
    scheduler.submit(stored, reading);
    const engine::Ticket ticket = scheduler.submit(stored, abandoned);
    scheduler.submit(job_for({1, 2, 3}, 20), other);
    scheduler.advance();
    ticket.cancel();
    while (!other->outcome) scheduler.advance();
    EXPECT_TRUE(abandoned->outcome);
    EXPECT_TRUE(reading->tokens.empty());
    release.set_value();
    while (scheduler.advance()) {
    }
    EXPECT_TRUE(same_output(*reading, want));
}

ON_EACH_DEVICE(Scheduling);

}  // namespace
}  // namespace tandem::test

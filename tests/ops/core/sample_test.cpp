// The host's sampler against the rules of sampling.h, and each device against the host's sampler.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "ops/core/host/sampler.h"
#include "ops/harness/operation.h"
#include "ops/selftest/sequences.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using namespace ops;

constexpr float infinity = INFINITY;

// `history` ends with the token of the row itself, so its length decides the position.
int32_t sample_once(Floats logits, const Sampling& settings, std::vector<int32_t> history = {0},
                    int penalty_begin = 0) {
    const int position = int(history.size()) - 1;
    std::vector<std::byte*> pages;
    for (size_t first = 0; first < history.size(); first += page_tokens)
        pages.push_back(reinterpret_cast<std::byte*>(&history[first]));
    const Row row{history.back(), position, position, position + 1, nullptr, pages.data()};
    const int vocabulary = int(logits.size());
    SamplerScratch scratch(vocabulary);
    const RowSampling sampling{settings, penalty_begin};
    int32_t token = -1;
    sample_row_on_host({{&row, 1, position + 1}, {logits.data(), vocabulary}, vocabulary, &sampling, &token}, 0,
                       scratch);
    return token;
}

Floats logits_of(Floats probabilities) {
    for (float& value : probabilities) value = std::log(value);
    return probabilities;
}

// The tokens that 2,000 seeds sample. Every test gives each kept token a chance of 3% or more.
std::set<int32_t> support_of(const Floats& logits, Sampling sampling) {
    std::set<int32_t> tokens;
    for (sampling.seed = 0; sampling.seed < 2000; ++sampling.seed) tokens.insert(sample_once(logits, sampling));
    return tokens;
}

double chi_square(const std::vector<int>& counts, const std::vector<double>& weights) {
    const double samples_per_weight =
        std::accumulate(counts.begin(), counts.end(), 0.0) / std::accumulate(weights.begin(), weights.end(), 0.0);
    double sum = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
        const double expected = weights[i] * samples_per_weight;
        if (expected > 0 || counts[i] > 0) sum += (counts[i] - expected) * (counts[i] - expected) / expected;
    }
    return sum;
}

const Floats chances{0.05F, 0.4F, 0.1F, 0.25F, 0.04F, 0.16F};
constexpr double chi_square_limit = 20.5;  // exceeded once in 1,000 times with five degrees of freedom

TEST(HostSampler, NoScoreExceedsItsCeiling) {
    const RowSampling sampling{{.seed = 3, .temperature = 0.7F}};
    float least_room = infinity;
    for (int token = 0; token < 1'000'000; ++token) {
        const float logit = -float(token % 50);
        least_room = std::min(least_room,
                              sampling.gumbel_ceiling(logit, 0, 9, token) - sampling.gumbel_score(logit, 0, 9, token));
    }
    EXPECT_GE(least_room, 0);
    EXPECT_LT(least_room, 0.1F);
}

TEST(HostSampler, GreedyTakesTheFirstOfTheLargest) {
    EXPECT_EQ(sample_once({1, 3, -2, 3}, {.temperature = 0}), 1);
    EXPECT_EQ(sample_once({-0.0F, 0.0F}, {.temperature = 0}), 0);
    EXPECT_EQ(sample_once({-5}, {.temperature = 1}), 0);
}

TEST(HostSampler, SeedsFollowTheSoftmax) {
    for (const float temperature : {0.5F, 1.0F, 3.0F}) {
        for (const int top_k : {0, 3}) {
            std::vector<double> weights;
            for (const float chance : chances)
                weights.push_back(top_k == 0 || chance > 0.15F ? std::pow(chance, 1 / temperature) : 0);
            std::vector<int> counts(chances.size());
            for (uint64_t seed = 0; seed < 20000; ++seed)
                ++counts.at(sample_once(logits_of(chances), {seed, temperature, top_k}));
            EXPECT_LT(chi_square(counts, weights), chi_square_limit) << temperature << ", top " << top_k;
        }
    }
}

TEST(HostSampler, PositionsOfOneSeedFollowTheSoftmax) {
    std::vector<int> counts(chances.size());
    for (size_t length = 1; length <= 3000; ++length)
        ++counts.at(sample_once(logits_of(chances), {7, 1}, std::vector<int32_t>(length)));
    EXPECT_LT(chi_square(counts, {chances.begin(), chances.end()}), chi_square_limit);
}

TEST(HostSampler, TopKKeepsTiesWithTheLast) {
    using Set = std::set<int32_t>;
    EXPECT_EQ(support_of(logits_of(chances), {.temperature = 1, .top_k = 1}), (Set{1}));
    EXPECT_EQ(support_of(logits_of(chances), {.temperature = 1, .top_k = 4}), (Set{1, 2, 3, 5}));
    EXPECT_EQ(support_of(logits_of(chances), {.temperature = 1, .top_k = 99}).size(), chances.size());
    EXPECT_EQ(support_of({0.0F, 1, -0.0F, -0.5F}, {.temperature = 1, .top_k = 2}), (Set{0, 1, 2}));
}

TEST(HostSampler, TopPKeepsTheFewestThatReachTheMass) {
    using Set = std::set<int32_t>;
    const Floats logits = logits_of(chances);
    EXPECT_EQ(support_of(logits, {.temperature = 1, .top_p = 0}), (Set{1}));
    EXPECT_EQ(support_of(logits, {.temperature = 1, .top_p = 0.64F}), (Set{1, 3}));
    EXPECT_EQ(support_of(logits, {.temperature = 1, .top_p = 0.66F}), (Set{1, 3, 5}));
    // The mass is that of the tempered tokens which top-k kept.
    EXPECT_EQ(support_of(logits, {.temperature = 1, .top_k = 3, .top_p = 0.8F}), (Set{1, 3}));
    EXPECT_EQ(support_of(logits, {.temperature = 0.5F, .top_p = 0.8F}), (Set{1, 3}));
    EXPECT_EQ(support_of({0, 0, 0, 0}, {.temperature = 1, .top_p = 0.3F}), (Set{0, 1, 2, 3}));
}

TEST(HostSampler, MinPIsRelativeToTheBest) {
    using Set = std::set<int32_t>;
    EXPECT_EQ(support_of(logits_of(chances), {.temperature = 1, .min_p = 0.3F}), (Set{1, 3, 5}));
    EXPECT_EQ(support_of(logits_of(chances), {.temperature = 0.5F, .min_p = 0.3F}), (Set{1, 3}));
    EXPECT_EQ(support_of(logits_of(chances), {.temperature = 1, .min_p = 1}), (Set{1}));
}

TEST(HostSampler, PenaltiesCountTokensFromTheirBeginning) {
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .repeat_penalty = 1.3F}, {0, 0}), 0);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .repeat_penalty = 1.4F}, {2, 0}), 1);
    EXPECT_EQ(sample_once({-3, -4, -9}, {.temperature = 0, .repeat_penalty = 1.4F}, {0, 2}), 1);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .presence_penalty = 0.9F}, {0, 0, 0}), 0);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .presence_penalty = 1.1F}, {0}), 1);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .frequency_penalty = 0.4F}, {0, 0, 0}), 1);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .frequency_penalty = 0.4F}, {0, 0, 0}, 1), 0);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .frequency_penalty = 0.004F}, std::vector<int32_t>(251)), 1);
    EXPECT_EQ(sample_once({4, 3, 0}, {.temperature = 0, .frequency_penalty = 0.004F}, std::vector<int32_t>(249)), 0);
}

TEST(HostSampler, NeverSamplesWhatIsImpossibleOrNotANumber) {
    EXPECT_EQ(support_of({NAN, 0, -infinity, 0}, {.temperature = 1}), (std::set<int32_t>{1, 3}));
    EXPECT_EQ(support_of({0, infinity, NAN}, {.temperature = 1, .top_p = 0.9F}), (std::set<int32_t>{1}));
}

TEST(HostSampler, RefusesAVocabularyBeyondItsScratch) {
    SamplerScratch scratch(10);
    EXPECT_NE(refusal([&] { scratch.candidates(11); }).find("sample: a vocabulary of 11"), std::string::npos);
}

// The reference samples with sample_row_on_host and leaves the logits alone, so it stands for both.
TEST_P(Operation, SampleGivesTheHostsToken) {
    const auto spread = [](Random& random) { return 2 * random.normal(); };
    const auto tied = [](Random& random) { return float(random.below(7) - 5) * (random.below(2) == 0 ? 1.0F : -1.0F); };
    const Step eight{{295, 300}, {0, 3}};
    for (int seed = 0; seed < 12; ++seed) {
        expect_like_reference(sample_case("spread", {383, seed, eight, spread}), {0});
        expect_like_reference(sample_case("tied", {2001, 100 + seed, eight, tied}), {0});
    }
    for (int seed = 200; seed < (is_quick() ? 206 : 201); ++seed)
        expect_like_reference(sample_case("spread", {129280, seed, eight, spread}), {0});
    expect_like_reference(sample_case("spread", {49155, 299, eight, spread}), {0});
    expect_like_reference(sample_case("spread", {1000, 300, {{1048575, 1048576}}, spread}), {0});
    expect_batching_changes_nothing(sample_case("spread", {1000, 301, eight, spread}));
}

TEST_P(Operation, SampleGivesATokenWhateverTheLogits) {
    constexpr int vocabulary = 500;
    int seed = 0;
    for (const float bad : {NAN, infinity, -infinity}) {
        for (const int one_in : {1, 50}) {
            const auto logit = [=](Random& random) { return random.below(one_in) == 0 ? bad : random.normal(); };
            const Case test = sample_case("broken", {vocabulary, ++seed, {{10, 18}}, logit});
            const Planes planes = results_of(test);
            ASSERT_NE(find_plane(planes, "tokens"), nullptr);
            for (const float token : find_plane(planes, "tokens")->values)
                EXPECT_TRUE(token >= 0 && token < vocabulary)
                    << "token " << token << " with " << bad << " once in " << one_in << ": " << test.description;
        }
    }
}

TEST_P(Operation, SampleAddsTwoRowsOfLogits) {
    Stage stage(device(), 1, 0);
    const Row row{};
    const Sample op{
        {stage.put(std::vector{row}), 1, 1},    stage.put_rows({5, 0, 3, 1}, 4), 4,
        stage.put(std::vector<RowSampling>(1)), stage.put(std::vector{-1}),      stage.put_rows({0, 5, 3, 1}, 4)};
    device().run(op);
    int32_t token = -1;
    device().download(&token, op.tokens, sizeof token);
    EXPECT_EQ(token, 2);
}

TEST_P(Operation, SampleObeysEachRowsBiasesAndMask) {
    Stage stage(device(), 1, 0);
    constexpr int rows = max_decode_rows, vocabulary = 40;
    Floats logits, biases(vocabulary);
    for (int i = 0; i < rows * vocabulary; ++i) logits.push_back(float(i % vocabulary));
    biases[3] = 100;
    biases[34] = 50;
    const float* added = stage.put(biases);
    const uint32_t* allowed = stage.put(std::vector<uint32_t>{1U << 7, 1U << 2 | 1U << 4});
    std::vector<RowSampling> settings;
    std::vector<int32_t> want;
    for (int row = 0; row < rows; ++row) {
        settings.push_back({.biases = row % 2 == 1 ? added : nullptr, .allowed = row % 4 >= 2 ? allowed : nullptr});
        want.push_back(std::array{39, 3, 36, 34}[row % 4]);
    }
    const Sample op{{stage.put(std::vector<Row>(rows)), rows, 1},
                    stage.put_rows(logits, vocabulary),
                    vocabulary,
                    stage.put(settings),
                    stage.put(std::vector(rows, -1))};
    device().run(op);
    std::vector<int32_t> tokens(rows);
    device().download(tokens.data(), op.tokens, std::span(tokens).size_bytes());
    EXPECT_EQ(tokens, want);
}

TEST_P(Operation, ScoreGivesTheSoftmaxAndTheBestLogitsWithTiesToTheLowerId) {
    Stage stage(device(), 1, 0);
    const Floats logits{1, NAN, 3, -2, 3, -infinity, 0.5F, 1};
    const Score op{1, stage.put_rows(logits, 8), 8, stage.put(std::vector{3}), 4, stage.put(std::vector<RowScores>(1))};
    device().run(op);
    RowScores scores{};
    device().download(&scores, op.out, sizeof scores);
    EXPECT_EQ(scores.logit, -2);
    EXPECT_EQ(std::vector(scores.best_tokens, scores.best_tokens + 4), (std::vector{2, 4, 0, 7}));
    EXPECT_EQ(Floats(scores.best_logits, scores.best_logits + 4), (Floats{3, 3, 1, 1}));
    EXPECT_NEAR(double(scores.mass) / RowScores::unit_mass, 2 + 2 * std::exp(-2) + std::exp(-5) + std::exp(-2.5), 1e-6);
}

TEST_P(Operation, ScoreGivesTheHostsBytesInAnyBatch) {
    expect_like_reference(score_case(3, 129280, max_best_logits), {0});
    expect_like_reference(score_case(2, 49155, 1), {0});
    expect_batching_changes_nothing(score_case(max_decode_rows, 383, 5));
}

}  // namespace
}  // namespace tandem::test

// Which experts are hot, at the start and later, and how work is divided by the rates.
#include <gmock/gmock.h>

#include <unistd.h>
#include <numeric>

#include <random>
#include "device/cpu/pages.h"

#include "experts/link_planner.h"
#include "experts/ranking.h"
#include "support/files.h"

namespace tandem::experts {
namespace {

using Bytes = std::vector<uint64_t>;

const Hotness two_layers = parse_hotness("50,30,10,10\n25,25,25,25\n", "", 2, 4);

TEST(HotSets, TheCriticalPathGivesThePublishedExample) {
    EXPECT_EQ(by_critical_path(two_layers, Bytes{100, 100}, 300, {50, 2, 3}), (HotSets{{0}, {0, 1}}));
    EXPECT_EQ(by_critical_path(two_layers, Bytes{100, 100}, 800, {50, 2, 3}), (HotSets{{0, 1}, {0, 1, 2}}));
}

TEST(HotSets, HitsPerByteWeighSizesAndUseWhatIsLeft) {
    EXPECT_EQ(by_hits_per_byte(two_layers, Bytes{100, 100}, 399), (HotSets{{0, 1}, {0}}));
    EXPECT_EQ(by_hits_per_byte(two_layers, Bytes{100, 40}, 260), (HotSets{{0}, {0, 1, 2, 3}}));
    EXPECT_EQ(by_hits_per_byte(two_layers, Bytes{100, 60}, 170), (HotSets{{0}, {0}}));
    EXPECT_EQ(by_hits_per_byte(two_layers, Bytes{100, 100}, 300, {{3}, {2}}), (HotSets{{3, 0}, {2}}));
    EXPECT_EQ(by_hits_per_byte(Hotness(3, 4), Bytes{1, 1, 1}, 7), (HotSets{{0, 1, 2}, {0, 1}, {0, 1}}));
}

TEST(HotSets, CoverThePublishedSharesOfRealRoutes) {
    SKIP_WITHOUT_SHARED();
    const Hotness prefill = read_hotness(test::shared_folder() / "cases/routing/prefill-routing.csv", 43, 256);
    const Hotness decode = read_hotness(test::shared_folder() / "cases/routing/decode-routing.csv", 43, 256);
    EXPECT_NEAR(hot_share(prefill, top_of_each_layer(prefill, 36)), 0.686, 0.0006);
    EXPECT_NEAR(hot_share(decode, top_of_each_layer(prefill, 64)), 0.816, 0.0006);
    EXPECT_NEAR(hot_share(prefill, top_of_each_layer(decode, 36)), 0.410, 0.0006);
    const double pooled = hot_share(prefill, by_hits_per_byte(prefill, Bytes(43, 1), 43 * 36));
    EXPECT_GT(pooled, 0.686);
    EXPECT_LT(pooled, 0.691);
}

const std::byte held{};

TEST(Ranking, FollowsRecentRoutesAndForgetsOldOnes) {
    const std::vector<const std::byte*> places{&held, &held, nullptr, nullptr};
    Ranking ranking(parse_hotness("9000000,1000000,0,0", "", 1, 4), 1);
    EXPECT_FALSE(ranking.best_swap(0, places));
    ranking.add(0, std::vector<int32_t>(100, 3));
    EXPECT_FALSE(ranking.best_swap(0, places)) << "a few tokens do not outweigh the prior";
    ranking.add(0, std::vector<int32_t>(300, 3));
    const Swap swap = ranking.best_swap(0, places).value();
    EXPECT_EQ(std::pair(swap.in, swap.out), std::pair(3, 1));

    const double before = ranking.shares(0)[3] / ranking.shares(0)[0];
    ranking.add(0, std::vector<int32_t>(4 * Ranking::half_life, 2));
    EXPECT_GT(ranking.shares(0)[2], 0.9);
    EXPECT_NEAR(ranking.shares(0)[3] / ranking.shares(0)[0], before, 0.02);
}

TEST(Ranking, OneBatchCountsAsItsRowsOneByOne) {
    std::mt19937 random(1);
    std::vector<int32_t> routes(6000);
    for (size_t i = 0; i < routes.size(); ++i) routes[i] = int32_t(random() % (1 + i / 400));
    Ranking at_once(Hotness(1, 16), 2), singly(Hotness(1, 16), 2);
    at_once.add(0, routes);
    for (size_t i = 0; i < routes.size(); i += 2) singly.add(0, std::span(routes).subspan(i, 2));
    EXPECT_THAT(at_once.shares(0), testing::Pointwise(testing::DoubleNear(1e-4), singly.shares(0)));
}

TEST(Ranking, IgnoresALeadThatChanceExplains) {
    const std::vector<const std::byte*> places{&held, nullptr};
    EXPECT_FALSE(Ranking(parse_hotness("100,120", "", 1, 2), 1).best_swap(0, places));
    EXPECT_TRUE(Ranking(parse_hotness("100,140", "", 1, 2), 1).best_swap(0, places));
}

// V4 Flash's sizes, with 64 hot experts.
class CostModel : public testing::Test {
protected:
    [[nodiscard]] size_t streamed(const Rates& rates, int rows) const {
        return experts_to_stream(workload, 0, rates, rows, 1, shares, cold_ids).size();
    }

    const gguf::Tensor part{"", gguf::TensorType::Q2_K, {4096, 2048, 256}, uint64_t{2359296} * 256, nullptr, {}};
    const Workload workload{{{{&part, &part, &part}, 10}}, nullptr, 1, 4096, 6, 26738688, 2048, 6, 0, 170'000'000};
    const Rates with_cpu{{1 / 2e12, 1 / 3e13}, {1 / 6e10, 1 / 4e11}, 1 / 4.8e10};
    const Rates alike{with_cpu.main, with_cpu.main, 0};
    std::vector<double> shares = std::vector<double>(256, 1.0 / 256);
    const std::vector<int> cold_ids = [] {
        std::vector<int> experts(192);
        std::iota(experts.begin(), experts.end(), 64);
        return experts;
    }();
};

TEST_F(CostModel, LongerPromptsStreamMoreOfTheColdExperts) {
    EXPECT_LT(streamed(with_cpu, 2), 16U);
    EXPECT_GT(streamed(with_cpu, 256), 96U);
    EXPECT_LT(streamed(with_cpu, 256), 176U);
    EXPECT_EQ(streamed(with_cpu, 16384), 192U);
    EXPECT_EQ(streamed(alike, 16384), 0U);
}

TEST_F(CostModel, TheMostUsedColdExpertsAreStreamed) {
    shares[200] = shares[3] = 0.1;
    shares[70] = 1e-6;
    const std::vector<int> experts = experts_to_stream(workload, 0, with_cpu, 256, 1, shares, cold_ids);
    EXPECT_EQ(experts.front(), 200);
    EXPECT_THAT(experts, testing::Each(testing::AllOf(testing::Ge(64), testing::Ne(70))));
}

TEST_F(CostModel, OnlyAFastPeerGetsHotRoutes) {
    EXPECT_EQ(main_quota(workload, with_cpu, 1), 6);
    EXPECT_EQ(main_quota(workload, with_cpu, 5), 30);
    EXPECT_NEAR(main_quota(workload, alike, 5), 15, 2);
}

TEST_F(CostModel, MainFetchesWhatTheLinkCarriesSoonerThanThePeerReadsIt) {
    const auto fetches = [&](FetchRates together, int rows, int cold = 192, int slots = 16) {
        Rates rates = with_cpu;
        rates.fetching = together;
        const auto planned = plan_fetches(workload, 0, rates, rows, cold, slots);
        return planned ? std::vector<int>(planned->by_lacking, planned->by_lacking + 6 * rows + 1) : std::vector<int>{};
    };
    const FetchRates half_as_fast{1 / 3.3e10, 1 / 6e10};
    EXPECT_THAT(fetches(half_as_fast, 1), testing::ElementsAre(0, 0, 0, 1, 1, 2, 2));
    EXPECT_EQ(fetches(half_as_fast, 5).at(15), 5);
    EXPECT_EQ(fetches(half_as_fast, 5, 192, 3).at(15), 3);
    // Few cold experts seldom meet in one row.
    EXPECT_THAT(fetches(half_as_fast, 1, 20), testing::IsEmpty());
    EXPECT_EQ(fetches(half_as_fast, 5, 20).at(3), 1);
    // No link, a slow one, and one that takes its bytes from the peer's.
    for (const FetchRates useless : {FetchRates{}, {1 / 6e9, 1 / 6e10}, {1 / 2.4e10, 1 / 3.6e10}})
        EXPECT_THAT(fetches(useless, 1), testing::IsEmpty());
}

TEST_F(CostModel, APredictedExpertIsPrefetchedOnlyOverALinkThatHasTimeAndBandwidthOfItsOwn) {
    const auto prefetches = [&](FetchRates together, int cold = 192) {
        Rates rates = with_cpu;
        rates.fetching = together;
        return is_worth_prefetching(workload, 0, rates, 1, cold);
    };
    EXPECT_TRUE(prefetches({1 / 4e10, 1 / 5.5e10}));
    EXPECT_TRUE(prefetches({1 / 2.4e10, 1 / 5.5e10}));
    EXPECT_FALSE(prefetches({1 / 4e10, 1 / 5.5e10}, 4));
    // No link, one that outlasts a layer, and one that takes its bytes from the peer's.
    for (const FetchRates useless : {FetchRates{}, {1 / 1.2e10, 1 / 6e10}, {1 / 2.4e10, 1 / 3.6e10}})
        EXPECT_FALSE(prefetches(useless)) << 1 / useless.main;
}

TEST_F(CostModel, AShortPromptStreamsLittleBeforeItsRoutesAreKnown) {
    EXPECT_GE(streamed_before_routes(workload, 0, with_cpu, 1), 1);
    EXPECT_LT(size_t(streamed_before_routes(workload, 0, with_cpu, 256)), streamed(with_cpu, 256) / 3);
    EXPECT_GT(streamed_before_routes(workload, 0, with_cpu, 4096), 128);
}

TEST_F(CostModel, TheExpertsWithTheMostRoutesFollowUntilLinkAndPeerEndTogether) {
    std::vector<int> routes_to(256);
    std::fill_n(routes_to.begin() + 100, 90, 1);
    routes_to[7] = 5;
    routes_to[250] = 9;
    const auto follow = [&](double queued) { return experts_to_follow(workload, 0, with_cpu, 16, routes_to, queued); };
    const std::vector<int> experts = follow(0);
    // The link carries 48 experts while the peer reads 60.
    EXPECT_NEAR(double(experts.size()), 92.0 * 48 / 108, 2);
    EXPECT_EQ(experts.at(0), 250);
    EXPECT_EQ(experts.at(1), 7);
    for (const int expert : experts) EXPECT_GT(routes_to[expert], 0);
    EXPECT_LT(follow(5e-3).size(), experts.size() - 15);
    EXPECT_THAT(follow(1), testing::IsEmpty());
}

TEST(MappedPages, TensorsThatShareAPageAreOneRun) {
    const auto page = size_t(sysconf(_SC_PAGESIZE));
    const device::Memory file = device::cpu::allocate_pages(8 * page);
    const auto at = [&](size_t offset, size_t bytes) {
        return gguf::Tensor{"", {}, {}, bytes, file.get() + offset, {}};
    };
    const gguf::Tensor gate = at(5 * page + 32, 64), up = at(32, page), down = at(page + 32, page);
    const auto runs = Workload{{{{&gate, &up, &down}, 10}}, nullptr}.mapped_pages();
    ASSERT_EQ(runs.size(), 2U);
    EXPECT_EQ(std::pair(runs[0].data() - file.get(), runs[0].size()), std::pair(0L, 3 * page));
    EXPECT_EQ(std::pair(runs[1].data() - file.get(), runs[1].size()), std::pair(long(5 * page), page));
}

TEST_F(CostModel, OnlyAFastPeerWithLittleToDoWouldGetPartOfTheSharedExpert) {
    for (const double hot_share : {0.0, 0.6, 1.0})
        EXPECT_EQ(shared_expert_split(workload, with_cpu, hot_share).peer, 0);
    EXPECT_EQ(shared_expert_split(workload, alike, 0.25).peer, 0);
    EXPECT_TRUE(shared_expert_split(workload, alike, 1).uses_peer());
}

TEST_F(CostModel, NeedsNoSharedExpertAndTakesTheWidestStep) {
    const gguf::Tensor small{"", gguf::TensorType::Q8_0, {1024, 512, 32}, uint64_t{557056} * 32, nullptr, {}};
    const Workload plain{
        .layers = {{{&small, &small, &small}, 0}}, .file = {}, .prefill_layers = 1, .rows = 512, .routes = 8};
    EXPECT_EQ(shared_expert_split(plain, alike, 1).width, 0);
    EXPECT_EQ(main_quota(plain, with_cpu, 1), 8);
    EXPECT_LT(main_quota(plain, alike, 8), 64);
    Rates rates = with_cpu;
    rates.fetching = {1 / 6e10, 1 / 6e10};
    EXPECT_NEAR(plan_fetches(plain, 0, rates, 8, 24, 16).value().by_lacking[24], 12, 1);
}

}  // namespace
}  // namespace tandem::experts

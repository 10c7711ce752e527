// The commands on a model with none of V4's traits: 8 routes a token, no shared expert, no drafter and no BOS.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace tandem::test {
namespace {

using nlohmann::json;

class Granite : public testing::Test {
protected:
    static constexpr int layers = 3, experts = 16, routes = 8, vocabulary = 387, tokens = 19;

    std::string output(const std::string& command, const Words& options,
                       const std::string& model = "synthetic:granite-tiny") {
        const Finished run = run_tandem(Words{command, model, "--device", "cpu"} + options);
        EXPECT_EQ(run.status, 0) << run.err;
        log_ = run.err;
        return run.out;
    }
    std::string logits(const Words& options, const std::string& model = "synthetic:granite-tiny") {
        write_file(folder_ / "ids", "5 386 17 200 9 9 9 41 77 3 0 120 64 301 2 18 250 33 7\n");
        output("logits", Words{"--tokens", folder_ / "ids", "--out", folder_ / "out"} + options, model);
        return read_file(folder_ / "out");
    }

    TemporaryFolder folder_;
    std::string log_;
};

TEST_F(Granite, InspectNamesNothingOfAnotherModel) {
    const Finished run = run_tandem({"inspect", "synthetic:granite-tiny"});
    EXPECT_TRUE(has(run.out, "8 of 16"));
    for (const char* word : {"checkpoint", "indexer", "window"}) EXPECT_FALSE(has(run.out, word)) << run.out;
}

TEST_F(Granite, PlanDividesItsExperts) {
    const json plan = json::parse(output("plan", {"--hot-experts", "4", "--json"}));
    EXPECT_EQ(plan["routes"], routes);
    EXPECT_EQ(plan["second_owner"]["experts"], experts);
    EXPECT_EQ(plan["second_owner"]["hot_counts"], json(std::vector(layers, 4)));
    EXPECT_EQ(plan["second_owner"]["expected_hot_route_share"], 0.25);
}

// Eight rows of eight routes fill a dispatch message.
TEST_F(Granite, OwnersAndRowsNeverChangeTheLogitsOfAnyType) {
    for (const std::string types : {"", ":all-q4_k", ":all-bf16"}) {
        const std::string model = "synthetic:granite-tiny" + types, want = logits({}, model);
        EXPECT_EQ(want.size(), sizeof(float) * tokens * vocabulary);
        EXPECT_TRUE(logits({"--hot-experts", "0", "--rows", "8"}, model) == want) << model;
        EXPECT_TRUE(logits({"--hot-experts", "5", "--rows", "8"}, model) == want) << model;
        EXPECT_TRUE(logits({"--hot-experts", "5", "--prefill", "exact", "--chunk", "12"}, model) == want) << model;
    }
}

TEST_F(Granite, ASavedHotnessTablePredictsTheShareOfHotRoutes) {
    logits({"--save-hotness", folder_ / "routes.csv"});
    EXPECT_TRUE(has(read_file(folder_ / "routes.csv"), "n_layer=3 n_expert=16 n_expert_used=8\n"));
    const Words placement{"--hot-experts", "4", "--placement", "static", "--hotness", folder_ / "routes.csv"};
    const double share =
        json::parse(output("plan", placement + Words{"--json"}))["second_owner"]["expected_hot_route_share"];
    EXPECT_GT(share, 0.25);
    logits(placement);
    EXPECT_TRUE(has(log_, fmt::format("{:.1f}% of the routes in decode were hot; 0 swaps", 100 * share)));

    const json plan =
        json::parse(output("plan", {"--expert-device", "cpu", "--decode-hotness", folder_ / "routes.csv", "--json"}));
    EXPECT_TRUE(has(plan["second_owner"]["policy"], "critical path"));
}

TEST_F(Granite, NgramDraftsChangeNoTokenAndOtherDraftersAreRefused) {
    const Words ask{"-p",    "one two one two one two", "--max-tokens", "48", "--temperature", "0", "--ignore-eos",
                    "--json"};
    const json plain = json::parse(output("run", ask));
    const json drafted =
        json::parse(output("run", ask + Words{"--draft", "ngram", "--draft-width", "4", "--hot-experts", "5"}));
    EXPECT_EQ(drafted["tokens"], plain["tokens"]);
    EXPECT_GT(drafted["draft"]["offered"], 0);
    for (const char* drafter : {"mini", "synthetic"})
        EXPECT_TRUE(refused(run_tandem(Words{"run", "synthetic:granite-tiny", "--draft", drafter} + ask), "ngram"));
}

TEST_F(Granite, BenchReportsTwoOwnersWithoutASharedExpert) {
    const Words options{"--context", "12", "--rows",        "8", "--steps", "1",
                        "--repeats", "1",  "--hot-experts", "4", "--per-op"};
    const std::string text = output("bench", options);
    EXPECT_TRUE(has(text, "of routes on main"));
    for (const char* word : {"shared", "nan"}) EXPECT_FALSE(has(text, word)) << text;
    const json report = json::parse(output("bench", options + Words{"--json"}));
    EXPECT_EQ(report["second_owner"]["shared_width"], 0);
    EXPECT_EQ(report["results"][0]["distinct_experts"]["1"], routes);
}

}  // namespace
}  // namespace tandem::test

// The options of two owners, and `tandem plan`.
#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "cli/program.h"

namespace tandem::test {
namespace {

using nlohmann::json;

class Placement : public testing::Test {
protected:
    static json plan(const Words& options, const std::string& model = "synthetic:tiny") {
        const Finished run = run_tandem(Words{"plan", model, "--device", "cpu", "--json"} + options);
        EXPECT_EQ(run.status, 0) << run.err;
        return json::parse(run.out);
    }
    std::string logits(const Words& options, const std::string& model = "synthetic:tiny") {
        write_file(folder_ / "ids", "0 5 383 17 200 9 9 9 41 77 3\n");
        const Finished run = run_tandem(
            Words{"logits", model, "--device", "cpu", "--tokens", folder_ / "ids", "--out", folder_ / "out"} + options);
        EXPECT_EQ(run.status, 0) << run.err;
        log_ = run.err;
        return read_file(folder_ / "out");
    }
    // In every layer expert 9 leads, then 4. The first layer is far busier.
    std::string hotness_table() {
        std::string table = "90;90;90;90;500;90;90;90;90;900;90;90;90;90;90;90\r\n";
        for (int layer = 1; layer < 6; ++layer) table += "0;0;0;0;5;0;0;0;0;9;0;0;0;0;0;0\r\n";
        write_file(folder_ / "hotness.csv", table);
        return folder_ / "hotness.csv";
    }

    TemporaryFolder folder_;
    std::string log_;
};

TEST_F(Placement, PlanShowsATableAndAPictureWithoutLoading) {
    const Finished run = run_tandem({"plan", "synthetic:tiny", "--device", "cpu", "--hot-experts", "4"});
    EXPECT_TRUE(has(run.out, "dense weights"));
    EXPECT_TRUE(has(run.out, "5     4    12  " + std::string(16, '#') + std::string(48, '.')));
    EXPECT_FALSE(plan({}).contains("second_owner"));
}

TEST_F(Placement, ABudgetIsFilledWithExpertsAndNotExceeded) {
    const Words sizes{"--expert-device", "cpu", "--max-ctx", "64"};
    const json none = plan(sizes + Words{"--hot-experts", "0"})["memory"];
    const uint64_t expert = 110592, cap = none["total"].get<uint64_t>() + 20 * expert;
    const json filled = plan(sizes + Words{"--device-memory", std::to_string(cap), "--hotness", hotness_table()});
    EXPECT_LE(filled["memory"]["total"], cap);
    EXPECT_GT(filled["memory"]["total"], cap - expert);
    EXPECT_EQ(filled["second_owner"]["hot_counts"][0], 16);
    EXPECT_EQ(filled["second_owner"]["hot_expert_ids"][5][0], 9);

    const json both = plan(sizes + Words{"--device-memory", std::to_string(cap), "--decode-hotness", hotness_table()});
    EXPECT_TRUE(has(both["second_owner"]["policy"], "critical path"));
    EXPECT_LE(both["memory"]["total"], cap);
    EXPECT_EQ(plan({"--hot-experts", "2", "--hotness", hotness_table()})["second_owner"]["hot_expert_ids"][3],
              json({9, 4}));
}

TEST_F(Placement, NeverChangesTheLogits) {
    const std::string want = logits({});
    EXPECT_TRUE(logits({"--hot-experts", "3", "--rows", "5", "--placement", "static"}) == want);
    EXPECT_TRUE(has(log_, "3.0 of 16 experts a layer are hot, static"));
    EXPECT_TRUE(logits({"--hot-experts", "0", "--prefill", "exact", "--chunk", "8"}) == want);

    // Cold experts beyond the host's memory are read from the file.
    ASSERT_EQ(run_tandem({"synth", "--preset", "tiny", "-o", folder_ / "tiny.gguf"}).status, 0);
    EXPECT_TRUE(logits({"--hot-experts", "5", "--expert-device-memory", "1MiB"}, folder_ / "tiny.gguf") == want);
    const bool resident = File(folder_ / "tiny.gguf", O_RDONLY).lies_in_memory();
    EXPECT_TRUE(
        has(log_, resident ? "stay mapped from the file, which lies in memory" : "read from disk as they are needed"));
}

TEST_F(Placement, ASavedHotnessTableCountsEveryRouteAndLoadsAgain) {
    logits({"--save-hotness", folder_ / "one.csv"});
    logits({"--save-hotness", folder_ / "two.csv", "--hot-experts", "2", "--prefill", "exact", "--chunk", "8"});
    const std::string table = read_file(folder_ / "one.csv");
    EXPECT_EQ(read_file(folder_ / "two.csv"), table);
    EXPECT_TRUE(table.starts_with("# hotness table: n_layer=6 n_expert=16 n_expert_used=6\n"));
    int routes = 0;
    for (const int count : json::parse("[" + table.substr(table.rfind('\n', table.size() - 2)) + "]")) routes += count;
    EXPECT_EQ(routes, 11 * 6);
    EXPECT_GT(
        plan({"--hot-experts", "4", "--hotness", folder_ / "one.csv"})["second_owner"]["expected_hot_route_share"],
        0.3);
}

TEST_F(Placement, FewerExpertsAreAnApproximationThatSaysSo) {
    const std::string want = logits({});
    EXPECT_TRUE(logits({"--expert-top-k", "0"}) == want);
    EXPECT_TRUE(logits({"--expert-top-k", "6"}) == want);
    EXPECT_FALSE(has(log_, "approximation"));
    const std::string four = logits({"--ds4-expert-top-k", "4"});
    EXPECT_TRUE(has(log_, "--expert-top-k 4 is an approximation"));
    EXPECT_FALSE(four == want);
    EXPECT_TRUE(logits({"--expert-top-k", "4", "--hot-experts", "7", "--rows", "3"}) == four);
}

TEST_F(Placement, BadInput) {
    write_file(folder_ / "bad.csv", "# remark\n1,2,-3\n");
    const std::pair<Words, std::string> cases[] = {
        {{"--hotness", folder_ / "bad.csv"}, "bad.csv, line 2: the count of expert 2 is '-3'"},
        {{"--decode-hotness", folder_ / "absent.csv"}, "No such file"},
        {{"--save-hotness", folder_ / "absent/out.csv"}, "cannot write"},
        {{"--hot-experts", "17"}, "from 0 to the model's 16"},
        {{"--hot-experts", "-1"}, "from 0 to the model's 16"},
        {{"--hot-experts", "1", "--expert-device", "none"}, "needs a second owner"},
        {{"--hot-experts", "1", "--reference"}, "one owner"},
        {{"--expert-device", "tpu"}, "unknown device"},
        {{"--expert-top-k", "7"}, "from 1 to the model's 6"},
        {{"--placement", "best"}, "adaptive or static"},
        {{"--expert-device", "cpu", "--device-memory", "20MiB"}, "(dense weights 27.7 MiB"},
        {{"--hot-experts", "1", "--expert-device-memory", "1MiB"}, "do not fit in host memory"},
    };
    for (const auto& [options, cause] : cases)
        EXPECT_TRUE(
            refused(run_tandem(Words{"run", "synthetic:tiny", "--device", "cpu", "-p", "Hi"} + options), cause));
}

}  // namespace
}  // namespace tandem::test

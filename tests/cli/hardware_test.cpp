// --profile, selftest and tune.
#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace tandem::test {
namespace {

TEST(HardwareCommands, PlanUsesAProfileAndOptionsOverrideItInAnyOrder) {
    const Words command{"plan", "synthetic:full", "--json"}, profile{"--profile", "r9700-strix"};
    const auto plan = nlohmann::json::parse(run_tandem(command + profile).out);
    EXPECT_EQ(plan["chunk"], 2048);
    EXPECT_TRUE(has(plan["device_name"], "R9700"));
    EXPECT_TRUE(has(plan["second_owner"]["device_name"], "Radeon"));
    EXPECT_EQ(plan["profile"]["name"], "r9700-strix");

    const Words others{"--chunk", "512", "--expert-device", "cpu"};
    for (const Words& words : {command + profile + others, command + others + profile}) {
        const auto changed = nlohmann::json::parse(run_tandem(words).out);
        EXPECT_EQ(changed["chunk"], 512);
        EXPECT_EQ(changed["second_owner"]["device"], "cpu");
    }
}

TEST(HardwareCommands, RunTakesAProfileButNeedsItsDevices) {
    const TemporaryFolder folder;
    const Words run{"run", "mini", "-p", "Hi", "--max-tokens", "1", "--profile", folder / "mine.json"};
    write_file(folder / "mine.json", R"({"version": 1, "device": "cpu", "chunk": 24, "max_ctx": 256})");
    const Finished finished = run_tandem(run);
    EXPECT_EQ(finished.status, 0);
    EXPECT_TRUE(has(finished.err, "context 256, chunk 24"));

    write_file(folder / "mine.json", R"({"version": 1, "device": "gfx1159"})");
    EXPECT_TRUE(refused(run_tandem(run), "gfx1159 is not available"));
    write_file(folder / "routes.csv", "1,2\n");
    write_file(folder / "mine.json", R"({"version": 1, "hotness": {"file": "routes.csv", "sha256": "00"}})");
    EXPECT_TRUE(refused(run_tandem(run), "routes.csv has the SHA-256"));
}

TEST(HardwareCommands, TheCpuPassesItsSelfTest) {
    const TemporaryFolder folder;
    const Finished finished = run_tandem({"selftest", "--device", "cpu", "--report", folder / "report.txt"});
    EXPECT_EQ(finished.status, 0) << finished.out;
    for (const char* part : {"device   cpu", "\nrun_experts ", "\npassed: ", "\nbench    "})
        EXPECT_TRUE(has(finished.out, part));
    const std::string report = read_file(folder / "report.txt");
    EXPECT_EQ(report, "Tandem self-test report, version 1\n\n" + finished.out);
    EXPECT_FALSE(has(report, " /"));
    EXPECT_TRUE(refused(run_tandem({"selftest", "--report", folder / "absent/report.txt"}), "absent"));
}

TEST(HardwareCommands, TuneLeavesOtherFilesAloneAndIsForGpus) {
    const TemporaryFolder folder;
    const Words tune{"tune", "--device", "cpu", "--tuning", folder / "notes.txt"};
    EXPECT_TRUE(refused(run_tandem(tune), "for GPUs"));
    write_file(folder / "notes.txt", "mine");
    EXPECT_TRUE(refused(run_tandem(tune), "name another file"));
    EXPECT_EQ(read_file(folder / "notes.txt"), "mine");
}

}  // namespace
}  // namespace tandem::test

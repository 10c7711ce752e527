#include "device/cpu/allowance.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace tandem::device::cpu {
namespace {

// A system with 1,024,000 bytes, of which 819,200 are available.
class AllowanceTest : public testing::Test {
protected:
    AllowanceTest() { write("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 800 kB\n"); }

    void write(const std::string& name, std::string_view text) const {
        std::filesystem::create_directories((folder_ / name).parent_path());
        test::write_file(folder_ / name, text);
    }
    void write_group(const std::string& name, std::string_view text) const { write("sys/fs/cgroup/" + name, text); }

    void expect(std::optional<double> processors, uint64_t total_bytes, uint64_t free_bytes) const {
        const Allowance allowance = read_allowance(folder_ / "");
        EXPECT_EQ(allowance.processors, processors);
        EXPECT_EQ(allowance.total_bytes, total_bytes);
        EXPECT_EQ(allowance.free_bytes, free_bytes);
    }
    void expect_no_limit() const { expect(std::nullopt, 1024000, 819200); }

private:
    test::TemporaryFolder folder_;
};

TEST_F(AllowanceTest, WithoutGroupsIsTheSystems) { expect_no_limit(); }

TEST_F(AllowanceTest, ReadsVersion2AndCountsTheFileCacheAsFree) {
    write("proc/self/cgroup", "0::/\n");
    write_group("cpu.max", "250000 100000\n");
    write_group("memory.max", "500000\n");
    write_group("memory.current", "300000\n");
    write_group("memory.stat", "anon 200000\ninactive_file 60000\nactive_file 40000\n");
    expect(2.5, 500000, 300000);
}

TEST_F(AllowanceTest, ReadsVersion1) {
    write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n");
    write_group("cpu/other/cpu.cfs_quota_us", "1000\n");
    write_group("cpu/other/cpu.cfs_period_us", "100000\n");
    write_group("cpu/job/cpu.cfs_quota_us", "50000\n");
    write_group("cpu/job/cpu.cfs_period_us", "100000\n");
    write_group("memory/job/memory.limit_in_bytes", "400000\n");
    write_group("memory/job/memory.usage_in_bytes", "150000\n");
    write_group("memory/job/memory.stat", "active_file 1\ntotal_active_file 20000\ntotal_inactive_file 30000\n");
    expect(0.5, 400000, 300000);
}

TEST_F(AllowanceTest, TakesTheTightestOfTheAncestors) {
    write("proc/self/cgroup", "0::/outer/inner\n");
    write_group("outer/cpu.max", "200000 100000\n");
    write_group("outer/inner/cpu.max", "800000 100000\n");
    write_group("outer/memory.max", "700000\n");
    write_group("outer/memory.current", "650000\n");
    write_group("outer/inner/memory.max", "600000\n");
    expect(2.0, 600000, 50000);
}

TEST_F(AllowanceTest, FindsAContainersGroupAtTheTop) {
    write_group("cpu.max", "300000 100000\n");
    for (const char* line : {"0::/containers/absent\n", "0::/../outside\n"}) {
        write("proc/self/cgroup", line);
        write("sys/fs/outside/cpu.max", "100000 100000\n");
        expect(3.0, 1024000, 819200);
    }
}

TEST_F(AllowanceTest, NothingIsFreeBeyondTheLimit) {
    write("proc/self/cgroup", "0::/\n");
    write_group("memory.max", "1000\n");
    write_group("memory.current", "2000\n");
    expect(std::nullopt, 1000, 0);
}

TEST_F(AllowanceTest, KnowsEachSpellingOfNoLimit) {
    write("proc/self/cgroup", "2:cpu:/\n1:memory:/\n0::/\n");
    write_group("cpu.max", "max 100000\n");
    write_group("memory.max", "max\n");
    write_group("cpu/cpu.cfs_quota_us", "-1\n");
    write_group("cpu/cpu.cfs_period_us", "100000\n");
    write_group("memory/memory.limit_in_bytes", "9223372036854771712\n");
    expect_no_limit();
}

TEST_F(AllowanceTest, IgnoresFilesThatMakeNoSense) {
    write("proc/self/cgroup", "nonsense\n\n0::/\n");
    for (const char* text : {"", "many\n", "100000\n", "100000 0\n"}) {
        write_group("cpu.max", text);
        write_group("memory.max", "lots\n");
        expect_no_limit();
    }
}

}  // namespace
}  // namespace tandem::device::cpu

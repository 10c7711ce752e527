// A loaded model takes no more memory however long it runs, and gives all of it back.
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "engine/harness.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

struct Usage {
    int64_t heap = 0;
    int64_t resident = 0;  // which also sees memory that bypasses the heap
    int64_t device = 0;
};

class LongMemory : public DeviceTest {
protected:
    void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
        GTEST_SKIP() << "the sanitizer replaces the heap that this test reads";
#endif
        DeviceTest::SetUp();
        if (!IsSkipped() && device() != "cpu") gpu_ = ops::open_device(device());
    }

    [[nodiscard]] Usage usage() const {
        Usage now;
        if (gpu_) now.device = int64_t(gpu_->info().total_bytes - gpu_->info().free_bytes);
        malloc_trim(0);
        int64_t mapped_pages = 0, resident_pages = 0;
        std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
        now.resident = resident_pages * sysconf(_SC_PAGESIZE);
        const struct mallinfo2 heap = mallinfo2();
        now.heap = int64_t(heap.uordblks + heap.hblkhd);
        return now;
    }

    void expect_no_growth(const Usage& before, const Usage& after, int64_t heap_slack) const {
        fmt::print("  heap {} then {}; resident {} then {}; device {} then {}\n", before.heap, after.heap,
                   before.resident, after.resident, before.device, after.device);
        // A GPU's driver has threads of its own, which use the same heap.
        EXPECT_LE(std::abs(after.heap - before.heap), gpu_ ? 256 << 10 : heap_slack);
        EXPECT_LE(after.resident - before.resident, 16 << 20);
        EXPECT_EQ(after.device, before.device);
    }

private:
    std::unique_ptr<ops::Backend> gpu_;  // keeps the driver's context, and reads its figures
};

using LargeMemory = LongMemory;

TEST_P(LargeMemory, CyclesOfPromptsLeaveItEqual) {
    engine::Engine engine = load_engine(small_model, {.device = device(), .max_context = 8200});
    std::array<Usage, 3> after_cycle;
    uint64_t seed = 0;
    for (Usage& after : after_cycle) {
        for (const int length : {2048, 4096, 8192})
            ASSERT_EQ(engine.open_session().generate(random_tokens(length, ++seed), {.max_tokens = 4}).decode_steps, 3);
        after = usage();
    }
    expect_no_growth(after_cycle[1], after_cycle[2], 0);
}

TEST_P(LongMemory, UnloadingReturnsAllOfIt) {
    const auto load_and_run = [] {
        load_engine({}, {.device = device(), .max_context = 4096})
            .open_session()
            .generate(random_tokens(200), {.max_tokens = 4});
    };
    load_and_run();  // libraries and the driver set themselves up once
    const Usage before = usage();
    for (int i = 0; i < 5; ++i) load_and_run();
    // The allocator counts the small freed blocks that it caches as in use.
    expect_no_growth(before, usage(), 64 << 10);
}

ON_EACH_DEVICE(LongMemory);
ON_EACH_DEVICE(LargeMemory);

TEST(LargeContext, TinyReachesItsLastPositionOnCuda) {
    if (const std::string reason = why_absent("cuda"); !reason.empty()) GTEST_SKIP() << reason;
    constexpr int context = 1048576;
    const Tokens tokens = random_tokens(context);
    engine::Session session = load_engine({}, {.device = "cuda", .max_context = context}).open_session();
    std::vector<float> logits;
    session.prefill(std::span(tokens).first(context - 1),
                    {.on_logits = collect_into(logits), .logits_from = context - 8});
    session.decode(std::span(tokens).last(1), {}, collect_into(logits));

    EXPECT_EQ(session.length(), context);
    ASSERT_EQ(logits.size(), 8 * 384U);
    EXPECT_EQ(std::ranges::count_if(logits, [](float logit) { return !std::isfinite(logit); }), 0);
    EXPECT_LT(std::ranges::min(logits), std::ranges::max(logits));
}

}  // namespace
}  // namespace tandem::test

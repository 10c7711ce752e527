// How a back end finds the kernel of an operation, and how calls are timed.
#include "ops/kernel_table.h"
#include <gmock/gmock.h>
#include "base/error.h"
#include "ops/backends/reference/reference.h"
#include "ops/harness/operation.h"
#include "ops/timed_operations.h"
#include "support/refusal.h"

namespace tandem::test {

namespace {

using namespace ops;

struct Unknown {
    static constexpr std::string_view name = "unknown";
};

TEST_P(Operation, AnOperationWithoutAKernelIsRefusedByName) {
    EXPECT_THAT(refusal([&] { device().run(Unknown{}); }), testing::StartsWith("unknown: this device has no kernel"));
}

TEST(KernelTable, TwoKernelsCannotShareAName) {
    KernelTable table;
    table.add<Unknown>([](const Unknown&) {});
    EXPECT_THROW(table.add<Unknown>([](const Unknown&) {}), RunError);
}

// It runs as a Quantise of no rows, and says that it reads something.
struct Reading : Quantise {
    const char* part;

    [[nodiscard]] const char* label() const { return part; }
    [[nodiscard]] uint64_t bytes_read() const { return 1000; }
    [[nodiscard]] uint64_t bytes_read_at(int position) const { return position; }
};

TEST(TimedOperations, AddUpWhatEachOperationSaysThatItReads) {
    const std::unique_ptr<Backend> backend = ops::reference::make_backend({});
    TimedOperations timed(*backend);
    timed.begin();
    for (const char* part : {"a", "b", "a"}) timed.run(Reading{{}, part});
    timed.run(Quantise{});
    const Row rows[] = {{0, 20, 20, 21, nullptr, nullptr}, {0, 3, 3, 4, nullptr, nullptr}};
    std::vector<std::string> lines;
    for (const OperationTime& time : timed.times(rows))
        lines.push_back(fmt::format("{}: {} {}", time.name, time.calls, time.bytes));
    EXPECT_THAT(lines, testing::ElementsAre("quantise a: 2 2046", "quantise b: 1 1023", "quantise: 1 0"));
}

}  // namespace

}  // namespace tandem::test

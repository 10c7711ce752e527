#include "qualify/process_memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace tandem::qualify {
namespace {

TEST(ProcessMemory, BothReadingsCountOnlyTheTouchedPages) {
    constexpr size_t touched = 256 << 20, mapped = 2 * touched;
    for (const auto read : {exact_anonymous_bytes, counted_anonymous_bytes}) {
        const auto before = double(read(getpid()));
        void* pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ASSERT_NE(pages, MAP_FAILED);
        std::memset(pages, 1, touched);
        EXPECT_NEAR(double(read(getpid())) - before, touched, 0.1 * touched);
        munmap(pages, mapped);
    }
}

TEST(ProcessMemory, AProcessThatIsGoneIsAnError) {
    constexpr pid_t beyond_any = 1 << 30;
    EXPECT_THROW(exact_anonymous_bytes(beyond_any), std::exception);
    EXPECT_THROW(counted_anonymous_bytes(beyond_any), std::exception);
}

}  // namespace
}  // namespace tandem::qualify

#include "text/stop_finder.h"

#include <gtest/gtest.h>

namespace tandem::text {
namespace {

TEST(StopFinder, HoldsBackOnlyWhatMayBeginAStop) {
    StopFinder finder({"END", "\n\n"});
    EXPECT_EQ(finder.push("one E"), "one ");
    EXPECT_EQ(finder.push("NE"), "EN");
    EXPECT_FALSE(finder.found());
    EXPECT_EQ(StopFinder(finder).finish(), "E");
    EXPECT_EQ(finder.push("ND\n\nmore"), "");
    EXPECT_TRUE(finder.found());
    EXPECT_EQ(finder.push("later") + finder.finish(), "");
}

}  // namespace
}  // namespace tandem::text

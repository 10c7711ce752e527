// What the qualifier takes from a reply.
#include <gtest/gtest.h>

#include "qualify/tasks.h"
#include "qualify/workloads.h"

namespace tandem::qualify {
namespace {

TEST(Counting, TakesOnlyTheIntegersInOrder) {
    for (const char* good : {"1\n2\n3\n", "1, 2, 3", "1 2 3 4 5 6 7 8 9 1"}) EXPECT_TRUE(counts_in_order(good)) << good;
    for (const char* bad :
         {"", "\n", "2\n3\n", "1\n3\n", "1\n2\n2", "Sure: 1, 2", "1234", "1 23", "1 2 3 4 5 6 7 8 9 1 "})
        EXPECT_FALSE(counts_in_order(bad)) << bad;
}

TEST(FinalNumber, IsTheMarkedOneOrTheLast) {
    for (const auto& [text, number] : {std::pair("3 + 4 = 7\n#### 7 apples, not 8", "7"),
                                       {"So she has $1,200.50.", "1200.5"},
                                       {"\\boxed{\\$18} after 2 days", "18"},
                                       {"#### Step 1\nIt is **-$40.00**", "-40"},
                                       {"#### -3", "-3"},
                                       {"#### 3. Add them up\nIt is \\boxed{18}.\n", "18"},
                                       {"10-7", "7"},
                                       {"1,2,30", "30"},
                                       {"007.0", "7"},
                                       {"100", "100"}})
        EXPECT_EQ(final_number(text), number) << text;
    EXPECT_EQ(final_number("I do not know."), std::nullopt);
}

TEST(Completion, IsTheFirstBlockOfCode) {
    EXPECT_EQ(completion_from("Here:\n```python\ndef f():\n    pass\n```\n```\nf()\n```"), "\ndef f():\n    pass\n");
    EXPECT_EQ(completion_from("```\ndef f():\n    cut"), "\ndef f():\n    cut\n");
    EXPECT_EQ(completion_from("    return 1"), "\n    return 1\n");
}

}  // namespace
}  // namespace tandem::qualify

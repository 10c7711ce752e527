#include "server/response_store.h"

#include <gtest/gtest.h>

namespace tandem::test {
namespace {

TEST(ResponseStore, DropsWhatWasUsedLongestAgoAtEitherLimit) {
    server::ResponseStore store(3, 100);
    for (const char* id : {"a", "b", "c"}) store.add({id, "[]", "{}", {}});
    ASSERT_TRUE(store.find("a"));
    store.add({"d", "[]", "{}", {"item"}});
    EXPECT_FALSE(store.find("b"));
    EXPECT_EQ(store.find("item")->id, "d");

    store.add({"too large", std::string(101, ' '), "", {}});
    EXPECT_FALSE(store.find("too large"));
    store.add({"large", std::string(95, ' '), "", {}});
    EXPECT_TRUE(store.find("d"));
    EXPECT_FALSE(store.find("a"));
}

}  // namespace
}  // namespace tandem::test

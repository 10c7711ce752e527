#include "text/stop_finder.h"

#include <gtest/gtest.h>

#include <random>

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

TEST(StopFinder, AgreesWithAPlainSearchHoweverTheTextArrives) {
    std::mt19937 random(3);
    const auto word = [&](size_t size) {
        std::string letters(size, 'a');
        for (char& letter : letters) letter = random() % 3 == 0 ? 'b' : 'a';
        return letters;
    };
    for (int round = 0; round < 500; ++round) {
        const std::vector<std::string> stops{word(3 + random() % 4), word(7)};
        const std::string text = word(30);
        std::optional<std::string> match;
        size_t end = 0;
        while (!match && end++ < text.size()) {
            for (const std::string& stop : stops) {
                if (text.substr(0, end).ends_with(stop)) match = stop;
            }
        }
        StopFinder finder(stops);
        std::string shown;
        for (size_t at = 0, size = 1 + round % 9; at < text.size(); at += size)
            shown += finder.push(text.substr(at, size));
        ASSERT_EQ(shown + finder.finish(), match ? text.substr(0, end - match->size()) : text);
        ASSERT_EQ(finder.match(), match);
    }
}

}  // namespace
}  // namespace tandem::text

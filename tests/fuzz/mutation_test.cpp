// The fuzz targets on seeded random edits of their seeds.
#include <gtest/gtest.h>

#include <random>

#include "fuzz/targets.h"

namespace tandem::fuzz {
namespace {

class Mutations : public testing::TestWithParam<const Target*> {};

TEST_P(Mutations, AreRefusedOrSound) {
    const Target& target = *GetParam();
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds) EXPECT_TRUE(target.run(seed)) << seed.substr(0, 200);

    std::mt19937 random(1);
    int refused = 0;
    for (int round = 0; round < 600; ++round) {
        std::string input = seeds[random() % seeds.size()];
        for (size_t edits = 1 + random() % 3; edits > 0 && !input.empty(); --edits) {
            const std::string& other = seeds[random() % seeds.size()];
            const size_t at = random() % input.size(), length = random() % 9;
            switch (random() % 4) {
                case 0: input[at] = char(random()); break;
                case 1: input[at] = char(input[at] ^ 1 << random() % 8); break;
                case 2: input.replace(at, length, other, random() % other.size(), length); break;
                default: input.replace(at, length, other, random() % other.size(), random() % 24);
            }
        }
        ASSERT_NO_THROW(refused += int(!target.run(input))) << "round " << round;
    }
    EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(, Mutations, testing::ValuesIn(targets),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace tandem::fuzz

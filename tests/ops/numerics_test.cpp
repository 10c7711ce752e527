// The functions that every device shares, against the standard library.
#include "ops/numerics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numbers>

#include "ops/arena.h"
#include "ops/selftest/inputs.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace selftest;

// Over floats from `low` to `high`, both positive, and evenly spread among the exponents.
template <class Got, class Want>
double worst_ulps(float low, float high, const Got& got, const Want& want) {
    double worst = 0;
    for (uint32_t bits = bits_of(low); bits <= bits_of(high); bits += 4099) {
        const double exact = want(double(float_of(bits)));
        const double error = std::fabs(got(float_of(bits)) - exact) / std::ldexp(1.0, std::ilogb(exact) - 23);
        if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
    }
    return worst;
}

TEST(Numerics, ExponentialIsWithinTwoUlps) {
    for (const float sign : {1.0F, -1.0F})
        EXPECT_LE(worst_ulps(
                      1e-10F, 87, [&](float x) { return exponential(sign * x); },
                      [&](double x) { return std::exp(sign * x); }),
                  2);
    EXPECT_EQ(exponential(0), 1);
    EXPECT_EQ(exponential(-87.5F), 0);
    EXPECT_EQ(exponential(-INFINITY), 0);
    EXPECT_EQ(exponential(INFINITY), exponential(88));
    EXPECT_TRUE(std::isfinite(exponential(88)));
}

TEST(Numerics, LogarithmsAreWithinFourUlps) {
    EXPECT_EQ(logarithm(1), 0);
    EXPECT_LE(worst_ulps(
                  0x1p-126F, 3e38F, [](float x) { return x == 1 ? 1 : logarithm(x); },
                  [](double x) { return x == 1 ? 1 : std::log(x); }),
              4);
    for (const float sign : {1.0F, -1.0F})
        EXPECT_LE(worst_ulps(
                      1e-20F, sign > 0 ? 1e20F : 0.999F, [&](float x) { return logarithm_of_one_plus(sign * x); },
                      [&](double x) { return std::log1p(sign * x); }),
                  4);
}

TEST(Numerics, ActivationsFollowTheirDefinitions) {
    for (float x = -80; x < 120; x += 0.37F) {
        const double logistic = 1 / (1 + std::exp(-double(x)));
        EXPECT_NEAR(sigmoid(x), logistic, 4e-7 * logistic) << x;
        const double affinity = std::sqrt(std::log1p(std::exp(double(x))));
        EXPECT_NEAR(route_affinity(x), affinity, 4e-7 * affinity) << x;
        const double gate = std::min(x, 10.0F);
        for (const float up : {-12.0F, 0.5F, 12.0F}) {
            const double product = gate / (1 + std::exp(-gate)) * std::clamp(up, -10.0F, 10.0F);
            EXPECT_NEAR(swiglu(x, up, 10), product, 4e-7 * std::fabs(product)) << x;
        }
    }
    EXPECT_FLOAT_EQ(inverse_rms(30, 10, 1), 0.5F);
}

TEST(Numerics, IntegersRoundToEven) {
    for (int quarters = -2000; quarters <= 2000; ++quarters)
        ASSERT_EQ(nearest_integer(float(quarters) / 4), std::lrint(quarters / 4.0)) << quarters;
    for (const float largest : {2e-30F, 0.3F, 127.0F, 3e38F}) EXPECT_EQ(Int8Rounding(largest).code(-largest), -127);
    EXPECT_EQ(Int8Rounding(1e-30F).code(1e-30F), 0);
    EXPECT_EQ(Int8Rounding(0).code(0), 0);
}

TEST(Numerics, RotationIsAsAccurateAtAnyPosition) {
    for (const uint64_t frequency : rope_frequencies(64)) {
        for (const int position : {0, 1, 2, 3, 127, 4097, 65536, 999983, 1048575, -1, -1048575}) {
            const long double angle = 2 * std::numbers::pi_v<long double> * frequency * 0x1p-64L * position;
            float a = 0.6F;
            float b = -0.8F;
            Rotation(frequency, position).apply(a, b);
            ASSERT_NEAR(a, 0.6 * std::cos(angle) + 0.8 * std::sin(angle), 3e-7) << frequency << " at " << position;
            ASSERT_NEAR(b, 0.6 * std::sin(angle) - 0.8 * std::cos(angle), 3e-7) << frequency << " at " << position;
        }
    }
}

TEST(Numerics, KeysSortAsTheirFloats) {
    const float ascending[] = {-INFINITY, -3e38F, -1.5F, -1, -1e-45F, 0, 1e-45F, 1, 1.5F, 3e38F, INFINITY};
    for (size_t i = 1; i < std::size(ascending); ++i)
        EXPECT_LT(ordered_key(ascending[i - 1]), ordered_key(ascending[i])) << ascending[i];
    EXPECT_EQ(ordered_key(-0.0F), ordered_key(0.0F));
}

TEST(Arena, PlansWhatItLaterCuts) {
    const auto cut = [](Arena& arena) {
        arena.take_rows(3, 5);
        return arena.take_activations(2, 256, halves | int8_by_256);
    };
    Arena plan;
    EXPECT_EQ(cut(plan).half_values, nullptr);
    std::vector<std::byte> memory(plan.used());
    Arena arena(memory.data());
    const Activations activations = cut(arena);
    EXPECT_EQ(arena.used(), 256U + 1024 + 512 + 256 + 256);
    EXPECT_EQ(arena.used(), plan.used());
    EXPECT_EQ(activations.values, nullptr);
    EXPECT_EQ(reinterpret_cast<std::byte*>(activations.half_values), &memory[256]);
    EXPECT_EQ(activations.from_row(1).by_256.sums, activations.by_256.sums + 16);
}

}  // namespace
}  // namespace tandem::test

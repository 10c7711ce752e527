// The functions that every device shares, against the standard library and the reference's own roundings.
#include "ops/numerics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <numbers>

#include "ops/arena.h"
#include "ops/deepseek/cases/keys.h"
#include "ops/deepseek/operations.h"
#include "ops/deepseek/packed_keys.h"
#include "ops/deepseek/reference/rounding.h"
#include "ops/selftest/inputs.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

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
    for (const uint64_t frequency : rope_frequencies()) {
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

// A small float format: how the fast back ends code it, and how the reference rounds a block to it.
struct SmallFloat {
    int largest_code, sign_bit, block_width;
    int (*code)(float value, int exponent);
    float (*value)(int code, int exponent);
    void (*round_block)(std::span<float>);

    // The reference's rounding of a value, in a block whose scale is 2^exponent.
    [[nodiscard]] float reference_value(float x, int exponent) const {
        Floats block(block_width, value(largest_code, exponent));
        block[0] = x;
        round_block(block);
        return block[0];
    }

    void expect_codes_and_ties(int exponent) const {
        for (int low = 0; low < largest_code; ++low) {
            const float below = value(low, exponent);
            const float above = value(low + 1, exponent);
            const float tie = (below + above) / 2;
            const std::pair<float, int> cases[] = {{below, low},
                                                   {std::nextafter(tie, below), low},
                                                   {tie, low + low % 2},
                                                   {std::nextafter(tie, above), low + 1},
                                                   {above, low + 1}};
            for (const auto& [x, wanted] : cases) {
                ASSERT_EQ(code(x, exponent), wanted) << x;
                ASSERT_EQ(code(-x, exponent), wanted | sign_bit) << x;
                ASSERT_EQ(value(wanted, exponent), reference_value(x, exponent)) << x;
                ASSERT_EQ(value(wanted | sign_bit, exponent), reference_value(-x, exponent)) << x;
            }
        }
    }
};

TEST(PackedKeys, Fp8HasEveryCodeAndTiesToEven) {
    const SmallFloat fp8{126,
                         128,
                         fp8_block,
                         [](float x, int exponent) { return int(fp8_code(x, exponent)); },
                         [](int code, int exponent) { return fp8_value(uint8_t(code), exponent); },
                         deepseek::reference::round_to_fp8};
    for (const int exponent : {-22, -5, 0, 7}) fp8.expect_codes_and_ties(exponent);
    EXPECT_EQ(fp8_value(1, 0), 0x1p-9F);
    EXPECT_EQ(fp8_value(126, 0), 448);
    EXPECT_EQ(fp8_value(fp8_code(1e9F, fp8_exponent(1e9F)), fp8_exponent(1e9F)), 57344);
}

TEST(PackedKeys, Fp4HasEveryCodeAndTiesToEven) {
    const SmallFloat fp4{7,
                         8,
                         fp4_block,
                         [](float x, int exponent) { return int(fp4_code(x, exponent)); },
                         [](int code, int exponent) { return fp4_value(code, exponent); },
                         deepseek::reference::round_to_fp4};
    for (const int exponent : {-120, -3, 0, 100}) fp4.expect_codes_and_ties(exponent);
    const float levels[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    for (int code = 0; code < 8; ++code) EXPECT_EQ(fp4_value(code, 0), levels[code]);
}

TEST(PackedKeys, AScaleIsTheSmallestPowerOfTwoThatFits) {
    EXPECT_EQ(fp8_exponent(448), 0);
    EXPECT_EQ(fp8_exponent(448.001F), 1);
    EXPECT_EQ(fp8_exponent(0), -22);
    EXPECT_EQ(fp4_exponent(6), 0);
    EXPECT_EQ(fp4_exponent(6.001F), 1);
    EXPECT_EQ(fp4_exponent(0), -126);
}

TEST(PackedKeys, HoldWhatTheReferenceStores) {
    Random random(1);
    for (float size = 1e-9F; size < 500; size *= 1.21F) {
        Floats key = random.activations(head_width, size);
        std::vector<std::byte> packed(sizeof(PackedKey));
        write_key(key, packed);
        deepseek::reference::round_to_fp8(std::span(key).first(unrotated_width));
        for (float& x : key) x = deepseek::reference::nearest_binary16(x);
        ASSERT_EQ(read_key(packed), key) << size;

        Floats index_key = random.activations(index_width, size);
        packed.resize(sizeof(PackedIndexKey));
        write_index_key(index_key, packed);
        deepseek::reference::round_to_fp4(index_key);
        ASSERT_EQ(read_index_key(packed), index_key) << size;
    }
}

TEST(Reference, HadamardIsItsMatrix) {
    const Floats x = Random(1).normals(index_width);
    Floats y = x;
    deepseek::reference::hadamard(y);
    for (unsigned a = 0; a < index_width; ++a) {
        double sum = 0;
        for (unsigned b = 0; b < index_width; ++b) sum += std::popcount(a & b) % 2 == 0 ? x[b] : -x[b];
        EXPECT_NEAR(y[a], sum / std::sqrt(index_width), 1e-5) << a;
    }
}

// The reference and the test cases use these addresses too, so no comparison would see them go wrong.
TEST(Rows, EntriesAreFoundByPosition) {
    std::vector<std::byte> memory(10000);
    std::byte* const base = memory.data();
    std::byte* const pages[] = {base + 6000, base + 3000};
    const Row row{0, 205, 200, 210, base, pages};

    const RingBuffer recent{base + 1000, 64, 16, 7};
    EXPECT_EQ(recent.entry(row, 8, 205) - base, 1000 + 8 * 16);
    EXPECT_EQ(recent.entry(row, 8, 200) - base, 1000 + 3 * 16);
    EXPECT_EQ(recent.entry(row, 8, 199) - base, 64 + 3 * 16);

    const Compressed by_4{512, 68, 4};
    EXPECT_EQ(by_4.visible(2), 0);
    EXPECT_EQ(by_4.visible(3), 1);
    EXPECT_EQ(by_4.entry(row, 31) - base, 6000 + 512 + 31 * 68);
    EXPECT_EQ(by_4.entry(row, 33) - base, 3000 + 512 + 68);
    EXPECT_EQ((Compressed{600, 592, 128}.entry(row, 1)) - base, 3000 + 600);
    EXPECT_EQ(reinterpret_cast<std::byte*>(&token_at(row, 130)) - base, 3000 + 8);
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
    const Activations operand = cut(arena);
    EXPECT_EQ(arena.used(), 256U + 1024 + 512 + 256 + 256);
    EXPECT_EQ(arena.used(), plan.used());
    EXPECT_EQ(operand.values, nullptr);
    EXPECT_EQ(reinterpret_cast<std::byte*>(operand.half_values), &memory[256]);
    EXPECT_EQ(operand.from_row(1).by_256.sums, operand.by_256.sums + 16);
}

}  // namespace
}  // namespace tandem::test

// The formats and addresses of DeepSeek's KV cache, against the reference's own roundings.
#include "ops/deepseek/packed_keys.h"
#include <gtest/gtest.h>
#include <bit>
#include "ops/deepseek/cases/keys.h"
#include "ops/deepseek/reference/rounding.h"

namespace tandem::test {

namespace {

using namespace ops;
using namespace ops::deepseek;
using namespace selftest;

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
                         [](std::span<float> values) { deepseek::reference::round_to_fp8(values, fp8_block); }};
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
        deepseek::reference::round_to_fp8(std::span(key).first(unrotated_width), fp8_block);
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

    const RingBuffer ring{base + 1000, 64, 16, 7};
    EXPECT_EQ(ring.entry(row, 8, 205) - base, 1000 + 8 * 16);
    EXPECT_EQ(ring.entry(row, 8, 200) - base, 1000 + 3 * 16);
    EXPECT_EQ(ring.entry(row, 8, 199) - base, 64 + 3 * 16);

    const Compressed by_4{512, 68, 4};
    EXPECT_EQ(by_4.visible(2), 0);
    EXPECT_EQ(by_4.visible(3), 1);
    EXPECT_EQ(by_4.entry(row, 31) - base, 6000 + 512 + 31 * 68);
    EXPECT_EQ(by_4.entry(row, 33) - base, 3000 + 512 + 68);
    EXPECT_EQ((Compressed{600, 592, 128}.entry(row, 1)) - base, 3000 + 600);
    EXPECT_EQ(reinterpret_cast<std::byte*>(&token_at(row, 130)) - base, 3000 + 8);
}

}  // namespace

}  // namespace tandem::test

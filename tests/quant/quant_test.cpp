// Weight types against public test vectors, and the 16-bit conversions against their definitions.
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "quant/dequantise.h"
#include "quant/half.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using gguf::TensorType;
using quant::float_to_half;
using quant::half_to_float;

std::vector<std::byte> bytes_of_hex(const std::string& hex) {
    std::vector<std::byte> bytes;
    for (size_t i = 0; i < hex.size(); i += 2) bytes.push_back(std::byte(std::stoi(hex.substr(i, 2), nullptr, 16)));
    return bytes;
}

std::vector<float> decode(TensorType type, uint64_t weights, const std::string& hex) {
    return quant::dequantise(gguf::make_tensor("blocks", type, {weights}, bytes_of_hex(hex)));
}

TEST(Dequantise, MatchesTheSharedCases) {
    SKIP_WITHOUT_SHARED();
    for (const std::string name : {"q8_0", "q2_k", "q4_k", "iq2_xxs"}) {
        const auto file = nlohmann::json::parse(read_file(shared_folder() / "cases/quant" / (name + ".json")));
        const auto type = TensorType(file.at("type_id").get<uint32_t>());
        EXPECT_EQ(gguf::size_of(type).name, file.at("type").get<std::string>());

        // All the blocks as one row, which also checks the step from block to block.
        std::string hex;
        std::vector<float> want;
        for (const auto& block : file.at("cases")) {
            hex += block.at("hex").get<std::string>();
            for (const auto& value : block.at("values")) want.push_back(value.get<float>());
        }
        const std::vector<float> got = decode(type, want.size(), hex);
        for (size_t i = 0; i < want.size(); ++i) ASSERT_EQ(got.at(i), want[i]) << name << ", weight " << i;
    }
}

TEST(Dequantise, ReadsTheFloatTypes) {
    const std::vector<float> want{1.5F, -2};
    EXPECT_EQ(decode(TensorType::F32, 2, "0000c03f000000c0"), want);
    EXPECT_EQ(decode(TensorType::F16, 2, "003e00c0"), want);
    EXPECT_EQ(decode(TensorType::BF16, 2, "c03f00c0"), want);
}

TEST(Dequantise, RefusesIntegers) {
    EXPECT_EQ(refusal([] { decode(TensorType::I32, 1, "01000000"); }), "type 26 (I32) cannot hold weights");
}

constexpr int half_infinity = 0x7c00;
constexpr int half_sign = 0x8000;

TEST(Half, EveryPatternHasItsValue) {
    for (int half = 0; half < half_infinity; ++half) {
        const int exponent = half >> 10;
        const float want = std::ldexp(float((half & 1023) + (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25);
        ASSERT_EQ(bits_of(half_to_float(uint16_t(half))), bits_of(want)) << half;
        ASSERT_EQ(bits_of(half_to_float(uint16_t(half | half_sign))), bits_of(-want)) << half;
    }
    EXPECT_EQ(half_to_float(half_infinity), INFINITY);
    EXPECT_EQ(half_to_float(half_infinity | half_sign), -INFINITY);
    for (int half = half_infinity + 1; half < half_sign; ++half) ASSERT_TRUE(std::isnan(half_to_float(uint16_t(half))));
}

TEST(Half, EveryIntervalRoundsToNearestAndTiesToEven) {
    for (int low = 0; low + 1 < half_infinity; ++low) {
        const float below = half_to_float(uint16_t(low));
        const float above = half_to_float(uint16_t(low + 1));
        const float tie = (below + above) / 2;
        const std::pair<float, int> cases[] = {
            {below, low},         {std::nextafter(below, above), low},   {std::nextafter(tie, below), low},
            {tie, low + low % 2}, {std::nextafter(tie, above), low + 1}, {std::nextafter(above, below), low + 1}};
        for (const auto& [x, want] : cases) {
            ASSERT_EQ(float_to_half(x), want) << x;
            ASSERT_EQ(float_to_half(-x), want | half_sign) << x;
        }
    }
}

TEST(Half, Saturates) {
    for (const float x : {65504.0F, 65520.0F, 1e30F, INFINITY}) {
        EXPECT_EQ(half_to_float(float_to_half(x)), 65504);
        EXPECT_EQ(half_to_float(float_to_half(-x)), -65504);
    }
}

}  // namespace
}  // namespace tandem::test

// Weight types against public test vectors, and the 16-bit conversions against their definitions.
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "formats/quant/dequantise.h"
#include "formats/quant/quantise.h"
#include "formats/quant/types.h"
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

gguf::Codebooks codebooks_of(const nlohmann::json& block, TensorType type) {
    gguf::Codebooks codebooks{block.at("mode") == 1};
    const std::vector<std::byte> levels = bytes_of_hex(block.value("codebooks_hex", ""));
    const size_t size = 2 * size_t(gguf::codebook_levels(type));
    for (size_t book = 0; book * size < levels.size(); ++book)
        std::memcpy(codebooks.levels[book], &levels[book * size], size);
    return codebooks;
}

TEST(Dequantise, MatchesTheSharedCases) {
    SKIP_WITHOUT_SHARED();
    for (const TensorType type : decltype(quant::TunedTypes{} + quant::GeneralTypes{})::ids) {
        // The shared cases lack these three. tests/python/test_quant.py compares them with the `gguf` package.
        if (type == TensorType::Q4_1 || type == TensorType::Q5_0 || type == TensorType::Q5_1) continue;
        const gguf::TypeSize size = gguf::size_of(type);
        std::string name = size.name;
        std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
        const auto file = nlohmann::json::parse(read_file(shared_folder() / "cases/quant" / (name + ".json")));
        EXPECT_EQ(uint32_t(gguf::as_in_a_file(type)), file.at("type_id").get<uint32_t>());
        EXPECT_EQ(size.block_bytes, file.at("block_bytes").get<int>());

        // Reading all the blocks as one tensor also checks the strides between blocks and between codebooks.
        std::string hex;
        std::vector<float> want;
        std::vector<gguf::Codebooks> codebooks;
        for (const auto& block : file.at("cases")) {
            hex += block.at("hex").get<std::string>();
            for (const auto& value : block.at("values")) want.push_back(value.get<float>());
            if (block.contains("mode")) codebooks.push_back(codebooks_of(block, type));
        }
        gguf::Tensor tensor = gguf::make_tensor("blocks", type, {want.size()}, bytes_of_hex(hex));
        tensor.codebooks = codebooks;
        const std::vector<float> got = quant::dequantise(tensor);
        for (size_t i = 0; i < want.size(); ++i) ASSERT_EQ(got.at(i), want[i]) << name << ", weight " << i;
    }
}

TEST(Codebooks, DigitsHoldEachLevelToFifteenBitsAndTheLargerOnesExactly) {
    gguf::Tensor tensor;
    tensor.type = TensorType::ROCMFP3_MIX;
    for (uint16_t largest = 0x3f00; largest < 0x4000; ++largest) {
        const auto below = [&](int steps) { return uint16_t(largest - steps); };
        tensor.codebooks = {{true,
                             {{largest, uint16_t(largest | 0x8000), below(1), below(6 * 128), below(1001), below(2999)},
                              {0, 0x0100, 0x8123}}}};
        const quant::Codebooks codebooks = quant::codebooks_of(tensor).at(0);
        for (const int book : {0, 1}) {
            const float most = std::fabs(quant::bfloat_to_float(codebooks.levels[book][book == 0 ? 0 : 2]));
            for (int i = 0; i < 8; ++i) {
                const float want = quant::bfloat_to_float(codebooks.levels[book][i]);
                const float got = float(256 * codebooks.high[book][i] + codebooks.low[book][i]) * codebooks.units[book];
                ASSERT_NEAR(got, want, std::fabs(want) >= most / 64 ? 0 : most / 32639) << largest << ", " << i;
            }
        }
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

// tests/python/test_conversion.py compares ordinary weights with the gguf package.
TEST(Quantise, WeightsTooSmallToInvertBecomeZeros) {
    std::vector<std::byte> block(34, std::byte{1});
    ASSERT_TRUE(quant::quantise(TensorType::Q8_0, std::vector(32, 1e-38F), block.data()));
    EXPECT_EQ(block, std::vector<std::byte>(34));
}

TEST(Quantise, RejectsWeightsThatAreNotFinite) {
    std::vector<std::byte> out(128);
    for (const TensorType type : {TensorType::Q8_0, TensorType::BF16, TensorType::F32}) {
        for (const float bad : {NAN, -INFINITY}) {
            std::vector weights(32, 1.0F);
            weights[7] = bad;
            EXPECT_FALSE(quant::quantise(type, weights, out.data()));
        }
    }
}

}  // namespace
}  // namespace tandem::test

// A unit is a segment of 256 weights: random bytes, in which the scales are then set.
#include "models/synthetic/random_blocks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "formats/quant/dequantise.h"
#include "formats/quant/types.h"
#include "models/synthetic/numbers.h"

namespace tandem::models::synthetic {
namespace {

using gguf::TensorType;

constexpr uint64_t segment_weights = 256, segment_words = 34;
constexpr uint64_t fixed_every = 8;
constexpr double book_rms = 1.3;

// Sixteen factors from 0.77 to 1.23.
double scale_factor(uint64_t pick) { return double(49 + 2 * pick) / 64; }

// `finish(segment, random_bits)` gets the segment's random bytes, and a key for further random_bits.
template <class Finish>
Generator each_segment(TensorType type, uint64_t key, Finish finish) {
    const uint64_t bytes = gguf::row_bytes(type, segment_weights);
    return {bytes, [=](std::byte* out, uint64_t first, uint64_t count) {
                uint64_t words[segment_words];
                for (uint64_t i = 0; i < count; ++i) {
                    const uint64_t own = word(key, first + i);
                    for (uint64_t w = 0; 8 * w < bytes; ++w) words[w] = word(own, w);
                    finish(reinterpret_cast<uint8_t*>(words), word(own, segment_words));
                    std::memcpy(out + i * bytes, words, bytes);
                }
            }};
}

// The ratio of a block's second binary16 to its scale that centres its codes, or 0 if the type has none.
double centring_ratio(TensorType type) {
    switch (type) {
        case TensorType::Q5_K: return 15.5;
        case TensorType::Q4_1: return -7.5;
        case TensorType::Q5_1: return -15.5;
        default: return 0;
    }
}

void put_half_scale(TensorType type, uint8_t* block, uint16_t scale, uint16_t offset_scale) {
    if (type == TensorType::IQ1_M) {
        for (int i = 0; i < 4; ++i) block[49 + 2 * i] = uint8_t((block[49 + 2 * i] & 15) | (scale >> 4 * i) << 4);
        return;
    }
    const bool last = type == TensorType::Q3_K || type == TensorType::Q6_K;
    std::memcpy(block + (last ? gguf::size_of(type).block_bytes - 2 : 0), &scale, sizeof scale);
    if (centring_ratio(type) != 0) std::memcpy(block + 2, &offset_scale, sizeof offset_scale);
}

// Scales have either sign, which makes the mean zero whatever the levels are.
Generator with_half_scales(TensorType type, uint64_t key, double centre) {
    std::array<uint16_t, 32> scales{}, offsets{};
    for (uint64_t i = 0; i < scales.size(); ++i) {
        const double scale = centre * scale_factor(i / 2) * (i % 2 == 0 ? 1 : -1);
        scales[i] = nearest_half(scale);
        offsets[i] = nearest_half(scale * centring_ratio(type));
    }
    const gguf::TypeSize size = gguf::size_of(type);
    return each_segment(type, key, [=](uint8_t* segment, uint64_t random_bits) {
        for (uint64_t block = 0; block < segment_weights / size.block_weights; ++block, random_bits >>= 5)
            put_half_scale(type, segment + block * size.block_bytes, scales[random_bits & 31],
                           offsets[random_bits & 31]);
    });
}

double rms_at_scale_one(TensorType type) {
    constexpr uint64_t sampled_segments = 16;
    const Generator sample = with_half_scales(type, 0, 1);
    std::vector<std::byte> blocks(sampled_segments * sample.unit_bytes);
    sample.fill(blocks.data(), 0, sampled_segments);
    std::vector<float> weights(sampled_segments * segment_weights);
    quant::dequantise(type, blocks.data(), weights);
    double squares = 0;
    for (const double weight : weights) squares += weight * weight;
    return std::sqrt(squares / double(weights.size()));
}

// Two neighbouring exponents, in the shares that give the wanted mean square.
Generator random_mxfp4(uint64_t key, double sigma) {
    using T = quant::MXFP4;
    const double centre = sigma / 5.85;
    const int exponent = std::ilogb(centre);
    const double above = std::ldexp(centre, -exponent);
    const auto larger = uint64_t(256 * (above * above - 1) / 3);
    return each_segment(T::type, key, [=](uint8_t* segment, uint64_t random_bits) {
        for (int block = 0; block < 8; ++block, random_bits >>= 8)
            segment[block * T::bytes] = uint8_t(128 + exponent + int((random_bits & 255) < larger));
    });
}

// Never 0.
uint8_t nearest_scale_byte(double scale) {
    uint8_t byte = 1;
    while (byte < 0x7e && quant::rocmfp_units(byte) + quant::rocmfp_units(byte + 1) < 2 * scale / quant::rocmfp_unit)
        ++byte;
    return byte;
}

// Codes from -limit to limit, for the two types whose full range would need a scale below the smallest.
void put_small_codes(TensorType type, uint8_t* block, uint64_t key, uint64_t limit) {
    for (uint64_t quad = 0; quad < 8; ++quad) {
        uint64_t random_bits = word(key, quad), fields = 0;
        for (int i = 0; i < 4; ++i, random_bits >>= 16) {
            const int code = int((random_bits & 0xffff) * (2 * limit + 1) >> 16) - int(limit);
            fields |= type == TensorType::ROCMFP8 ? uint64_t{uint8_t(code)} << 8 * i
                                                  : uint64_t(code < 0 ? 32 - code : code) << 6 * i;
        }
        const size_t bytes = type == TensorType::ROCMFP8 ? 4 : 3;
        std::memcpy(block + quad * bytes, &fields, bytes);
    }
}

Generator random_rocmfp(TensorType type, uint64_t key, double sigma) {
    using enum TensorType;
    const double units = sigma / quant::rocmfp_unit;
    const bool nibbles = type == ROCMFP4 || type == ROCMFP4_FAST, wide = type == ROCMFP6 || type == ROCMFP8;
    const bool mixed = gguf::codebook_levels(type) > 0;
    // Small weights use only the small levels.
    const bool narrowed = nibbles && units < 8;
    const auto limit = uint64_t(std::clamp(units / 2, 1.0, type == ROCMFP6 ? 31.0 : 127.0));
    const double rms = wide              ? std::sqrt(double(limit * (limit + 1)) / 3)
                       : nibbles         ? (narrowed ? 1.87 : 5.36)
                       : mixed           ? book_rms
                       : type == ROCMFP3 ? 2.29
                       : type == ROCMFP2 ? 1.0
                                         : 1.12;
    std::array<uint8_t, 16> scales{}, offsets{};
    for (uint64_t i = 0; i < scales.size(); ++i) {
        scales[i] = nearest_scale_byte(sigma / rms * scale_factor(i));
        // An affine block has a mean of zero only if a scale byte is exactly 1.5 times its scale.
        if (type == ROCMFP2_AFFINE) scales[i] = uint8_t(std::max(scales[i] < 16 ? scales[i] & ~1 : scales[i] & ~3, 2));
        offsets[i] = nearest_scale_byte(1.5 * quant::ROCMFP2::scale_of(scales[i]));
    }
    const int bytes = gguf::size_of(type).block_bytes, scale_count = bytes % 2 == 0 ? 2 : 1;
    return each_segment(type, key, [=](uint8_t* block, uint64_t random_bits) {
        for (uint64_t i = 0; i < 8; ++i, block += bytes, random_bits >>= 8) {
            uint8_t* scale = block + bytes - scale_count;
            const int codebooks = mixed ? scale[0] : 0;
            scale[0] = uint8_t(scales[random_bits & 15] | (codebooks & 0x80));
            if (scale_count == 2)
                scale[1] = uint8_t(type == ROCMFP2_AFFINE ? offsets[random_bits & 15]
                                                          : scales[random_bits >> 4 & 15] | codebooks << 7);
            if (narrowed) std::for_each(block, block + 16, [](uint8_t& codes) { codes &= 0xbb; });
            if (wide) put_small_codes(type, block, word(random_bits, i), limit);
            if (type != ROCMFP2) continue;
            // The levels 1 and 2 are a third as likely as -1 and 0, which gives a mean of zero.
            const uint64_t codes = read_unaligned<uint64_t>(block) & (word(random_bits, i) | 0x5555555555555555);
            std::memcpy(block, &codes, sizeof codes);
        }
    });
}

bool has_fixed_levels(uint64_t matrix) { return matrix % fixed_every == fixed_every - 1; }

}  // namespace

Generator random_blocks(TensorType type, uint64_t key, double sigma) {
    if (type == TensorType::MXFP4) return random_mxfp4(key, sigma);
    if (type >= TensorType::ROCMFP4) return random_rocmfp(type, key, sigma);
    return with_half_scales(type, key, sigma / rms_at_scale_one(type));
}

// Uneven levels with a mean of zero, in an order of their own, so that another matrix's codebooks give other weights.
std::vector<gguf::Codebooks> random_codebooks(TensorType type, uint64_t key, uint64_t count) {
    const uint64_t levels = gguf::codebook_levels(type);
    std::vector<gguf::Codebooks> all(count);
    for (uint64_t codebook = 0; codebook < 2 * count; ++codebook) {
        all[codebook / 2].learned = !has_fixed_levels(codebook / 2);
        const uint64_t own = word(~key, codebook), turn = word(own, levels);
        std::array<double, 8> values{};
        double mean = 0, squares = 0;
        for (uint64_t i = 0; i < levels; ++i) {
            values[i] = double(i) + double(word(own, i) & 1023) / 2048;
            mean += values[i] / double(levels);
        }
        for (uint64_t i = 0; i < levels; ++i) squares += (values[i] - mean) * (values[i] - mean) / double(levels);
        for (uint64_t i = 0; i < levels; ++i) {
            const auto level = float((values[i] - mean) * book_rms / std::sqrt(squares));
            all[codebook / 2].levels[codebook % 2][(i + turn % levels) % levels] =
                uint16_t((bits_of(level) + 0x8000) >> 16);
        }
    }
    return all;
}

Generator random_mixed_blocks(TensorType type, uint64_t key, double sigma, uint64_t matrix_weights) {
    const Generator learned = random_blocks(type, key, sigma);
    const Generator fixed =
        random_blocks(type == TensorType::ROCMFP3_MIX ? TensorType::ROCMFP3 : TensorType::ROCMFP2, key, sigma);
    return {learned.unit_bytes,
            [=, units = matrix_weights / segment_weights](std::byte* out, uint64_t first, uint64_t count) {
                for (uint64_t at = first, end = 0; at < first + count; at = end) {
                    end = std::min(first + count, (at / units + 1) * units);
                    (has_fixed_levels(at / units) ? fixed : learned)
                        .fill(out + (at - first) * learned.unit_bytes, at, end - at);
                }
            }};
}

}  // namespace tandem::models::synthetic

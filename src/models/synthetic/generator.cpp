#include "models/synthetic/generator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "models/synthetic/numbers.h"
#include "models/synthetic/random_blocks.h"

namespace tandem::models::synthetic {
namespace {

using gguf::TensorType;

constexpr uint64_t max_unit_bytes = 272;
constexpr uint64_t byte_ones = 0x0101010101010101;

template <class T>
void put(std::byte* out, T value) {
    std::memcpy(out, &value, sizeof value);
}

void put_words(std::byte* out, uint64_t key, uint64_t first, uint64_t count) {
    for (uint64_t i = 0; i < count; ++i) put(out + 8 * i, word(key, first + i));
}

// The loop is inside the generator, so that `make(out, index)` is inlined into it.
template <class Make>
Generator each_unit(uint64_t unit_bytes, Make make) {
    return {unit_bytes, [unit_bytes, make = std::move(make)](std::byte* out, uint64_t first, uint64_t count) {
                for (uint64_t i = 0; i < count; ++i) make(out + i * unit_bytes, first + i);
            }};
}

// Sixteen block scales, from 0.77 to 1.23 times `centre`. Each offset is exactly `offset_ratio` times its scale, which
// gives the K types a mean of zero; clearing the scale's low bits makes that product representable.
struct BlockScales {
    std::array<uint16_t, 16> scale{}, offset{};

    explicit BlockScales(double centre, double offset_ratio = 0) {
        for (int i = 0; i < 16; ++i) {
            scale[i] = nearest_half(centre * ((49 + 2 * i) / 64.0));
            if (offset_ratio != 0 && scale[i] >= 256) scale[i] &= 0xfff0;
            offset[i] = nearest_half(positive_half_value(scale[i]) * offset_ratio);
        }
    }
};

// A unit is four values, taken from a symmetric table so that the mean is exactly zero.
Generator random_f16(uint64_t key, double sigma) {
    std::vector<uint16_t> table(4096);
    for (uint64_t i = 0; i < 2048; ++i) {
        table[i] = nearest_half(bell(word(~key, i)) / 65536.0 * sigma);
        table[i + 2048] = table[i] ^ 0x8000;
    }
    return each_unit(8, [key, table = std::move(table)](std::byte* out, uint64_t unit) {
        const uint64_t bits = word(key, unit);
        uint64_t values = 0;
        for (int shift = 0; shift < 64; shift += 16) values |= uint64_t{table[bits >> shift & 4095]} << shift;
        put(out, values);
    });
}

// Uniform values in F32, or in its top half, BF16. A unit is four.
template <class Bits>
Generator random_floats(uint64_t key, double sigma) {
    return each_unit(4 * sizeof(Bits), [key, step = float(sigma / 18918)](std::byte* out, uint64_t unit) {
        const uint64_t bits = word(key, unit);
        for (uint64_t i = 0; i < 4; ++i) {
            const float value = (float(bits >> 16 * i & 0xffff) - 32767.5F) * step;
            put(out + i * sizeof(Bits), Bits(std::bit_cast<uint32_t>(value) >> (32 - 8 * sizeof(Bits))));
        }
    });
}

// Quantisers never emit -128, so such a byte becomes 0: it loses its top bit unless one of its low seven is set.
constexpr uint64_t without_minus_128(uint64_t bytes) {
    constexpr uint64_t low_bits = 0x7f * byte_ones;
    return bytes & (((bytes & low_bits) + low_bits) | low_bits);
}

// In each block type, the divisor of sigma is the RMS of a block under a scale of 1.
Generator random_q8_0(uint64_t key, double sigma) {
    return each_unit(34, [key, scales = BlockScales(sigma / 74.2)](std::byte* out, uint64_t block) {
        put(out, scales.scale[word(key, 5 * block) & 15]);
        for (uint64_t i = 0; i < 4; ++i) put(out + 2 + 8 * i, without_minus_128(word(key, 5 * block + 1 + i)));
    });
}

// Every bit pattern is a valid block, and the signs are symmetric.
Generator random_iq2_xxs(uint64_t key, double sigma) {
    return each_unit(66, [key, scales = BlockScales(sigma / 53.9)](std::byte* out, uint64_t block) {
        put(out, scales.scale[word(key, 9 * block) & 15]);
        put_words(out + 2, key, 9 * block + 1, 8);
    });
}

// A group's scale is from 4 to 11, and its offset differs from that by -3, -1, 1 or 3.
Generator random_q2_k(uint64_t key, double sigma) {
    return each_unit(84, [key, scales = BlockScales(sigma / 9.47, 1.5)](std::byte* out, uint64_t block) {
        uint64_t bits = 0;
        for (uint64_t half = 0; half < 2; ++half) {
            bits = word(key, 10 * block + half);
            const uint64_t group_scales = (bits & 7 * byte_ones) + 4 * byte_ones;
            const uint64_t group_offsets = group_scales + (bits >> 2 & 6 * byte_ones) - 3 * byte_ones;
            put(out + 8 * half, group_scales | group_offsets << 4);
        }
        put_words(out + 16, key, 10 * block + 2, 8);
        const uint64_t pick = (bits >> 6 & 3) | (bits >> 12 & 12);
        put(out + 80, scales.scale[pick]);
        put(out + 82, scales.offset[pick]);
    });
}

// A group's scale is from 16 to 47, and its offset differs from that by an odd number from -7 to 7.
Generator random_q4_k(uint64_t key, double sigma) {
    return each_unit(144, [key, scales = BlockScales(sigma / 156.7, 7.5)](std::byte* out, uint64_t block) {
        const uint64_t pick = word(key, 18 * block) & 15;
        put(out, scales.scale[pick]);
        put(out + 2, scales.offset[pick]);
        const uint64_t bits = word(key, 18 * block + 1);
        std::array<uint64_t, 8> scale{}, offset{};
        for (int group = 0; group < 8; ++group) {
            const uint64_t byte = bits >> 8 * group & 255;
            scale[group] = 16 + (byte & 31);
            offset[group] = scale[group] + 2 * (byte >> 5) - 7;
        }
        for (int i = 0; i < 4; ++i) {
            out[4 + i] = static_cast<std::byte>(scale[i] | (scale[i + 4] >> 4) << 6);
            out[8 + i] = static_cast<std::byte>(offset[i] | (offset[i + 4] >> 4) << 6);
            out[12 + i] = static_cast<std::byte>((scale[i + 4] & 15) | (offset[i + 4] & 15) << 4);
        }
        put_words(out + 16, key, 18 * block + 2, 16);
    });
}

// Whole units are made in place. A unit that an end of the range cuts is made aside.
void generate(const Generator& generator, uint64_t offset, std::span<std::byte> out) {
    const uint64_t unit = generator.unit_bytes;
    while (!out.empty()) {
        const uint64_t skipped = offset % unit;
        uint64_t made = out.size() / unit * unit;
        if (skipped == 0 && made != 0) {
            generator.fill(out.data(), offset / unit, made / unit);
        } else {
            std::array<std::byte, max_unit_bytes> whole{};
            generator.fill(whole.data(), offset / unit, 1);
            made = std::min<uint64_t>(unit - skipped, out.size());
            std::memcpy(out.data(), whole.data() + skipped, made);
        }
        offset += made;
        out = out.subspan(made);
    }
}

}  // namespace

Generator random_weights(TensorType type, uint64_t key, double sigma) {
    switch (type) {
        case TensorType::F16: return random_f16(key, sigma);
        case TensorType::Q8_0: return random_q8_0(key, sigma);
        case TensorType::Q2_K: return random_q2_k(key, sigma);
        case TensorType::Q4_K: return random_q4_k(key, sigma);
        case TensorType::IQ2_XXS: return random_iq2_xxs(key, sigma);
        case TensorType::F32: return random_floats<uint32_t>(key, sigma);
        case TensorType::BF16: return random_floats<uint16_t>(key, sigma);
        case TensorType::I32: fail("there are no synthetic weights of the type I32");
        default: return random_blocks(type, key, sigma);
    }
}

Generator random_vector(uint64_t key, double sigma, std::function<double(uint64_t)> mean) {
    return each_unit(sizeof(float), [key, sigma, mean = std::move(mean)](std::byte* out, uint64_t i) {
        const int64_t fixed =
            static_cast<int64_t>(mean(i) * 65536.0) + static_cast<int64_t>(bell(word(key, i)) * sigma);
        put(out, static_cast<float>(fixed) / 65536.0f);
    });
}

Generator random_routes(uint64_t key, uint32_t used, uint32_t experts) {
    return each_unit(used * sizeof(int32_t), [=](std::byte* out, uint64_t token) {
        std::array<int32_t, max_unit_bytes / sizeof(int32_t)> row{};
        for (uint64_t attempt = 0, chosen = 0; chosen < used; ++attempt) {
            const auto expert = static_cast<int32_t>(word(word(key, token), attempt) % experts);
            if (std::count(row.begin(), row.begin() + chosen, expert) == 0) row[chosen++] = expert;
        }
        std::memcpy(out, row.data(), used * sizeof(int32_t));
    });
}

Generator with_zero_rows(Generator inner, uint64_t row_bytes, std::vector<bool> chosen) {
    const uint64_t unit = inner.unit_bytes, per_row = row_bytes / unit;
    return {unit, [unit, per_row, fill = std::move(inner.fill), chosen = std::move(chosen)](
                      std::byte* out, uint64_t first, uint64_t count) {
                fill(out, first, count);
                for (uint64_t row = first / per_row; row * per_row < first + count; ++row) {
                    if (!chosen[row]) continue;
                    const uint64_t begin = std::max(first, row * per_row),
                                   end = std::min(first + count, (row + 1) * per_row);
                    std::memset(out + (begin - first) * unit, 0, (end - begin) * unit);
                }
            }};
}

gguf::Tensor generated_tensor(std::string name, TensorType type, std::vector<uint64_t> dims, Generator generator) {
    const uint64_t bytes = gguf::tensor_bytes(name, type, dims);
    if (generator.unit_bytes > max_unit_bytes) fail("the units of the synthetic tensor {} are too large", name);
    auto read = [name, bytes, generator = std::move(generator)](uint64_t offset, std::span<std::byte> out) {
        gguf::check_range(name, bytes, offset, out.size());
        generate(generator, offset, out);
    };
    return {std::move(name), type, std::move(dims), bytes, nullptr, std::move(read)};
}

}  // namespace tandem::models::synthetic

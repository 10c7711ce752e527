// Four threads unpack a key to binary16. Each takes 16 values of every 64. A quarter is loaded when it is constructed,
// so that the loads of the next split can be in flight during this one's products.
#pragma once

#include "ops/deepseek/gpu/key_rounding.cuh"

namespace tandem::ops::deepseek::gpu {

// Writes 16 values as fp8_value does, two at a time.
TANDEM_DEVICE void unpack_fp8(uint4 codes, int exponent, uint4* to) {
    const uint32_t factors = uint32_t(exponent + 8 + 15) * 0x04000400;
    const auto pair = [&](uint32_t word, uint32_t selectors) {
        const uint32_t high_bytes = pick_bytes(word, 0, selectors);
        return scale_halves((high_bytes >> 1 & 0x3f803f80) | (high_bytes & 0x80008000), factors);
    };
    to[0] = {pair(codes.x, 0x1404), pair(codes.x, 0x3424), pair(codes.y, 0x1404), pair(codes.y, 0x3424)};
    to[1] = {pair(codes.z, 0x1404), pair(codes.z, 0x3424), pair(codes.w, 0x1404), pair(codes.w, 0x3424)};
}

// Gives eight E2M1 codes times an E4M3 scale, which is exact. The low byte of an E2M1 value's binary16 is zero.
TANDEM_DEVICE uint4 unpack_nv4(uint32_t codes, uint32_t factors) {
    const auto high_bytes = [](uint32_t four) {
        return pick_bytes(0x3e3c3800, 0x46444240, four & 0x7777) | (pick_bytes(four << 4, four, 0x5140) & 0x80808080);
    };
    const auto pair = [&](uint32_t bytes, uint32_t selectors) {
        return scale_halves(pick_bytes(bytes, 0, selectors), factors);
    };
    const uint32_t low = high_bytes(codes), high = high_bytes(codes >> 16);
    return {pair(low, 0x1404), pair(low, 0x3424), pair(high, 0x1404), pair(high, 0x3424)};
}

template <Version>
struct KeyQuarter;

template <>
struct KeyQuarter<Version::V4> {
    static constexpr int blocks = unrotated_width / fp8_block;
    uint4 codes[blocks], rotated[2];
    uint2 exponents;

    TANDEM_DEVICE KeyQuarter(const std::byte* entry, bool /*in_window*/) {
        const auto& key = at<PackedKey>(entry);
        const int quarter = int(threadIdx.x) % 4;
        exponents = at<uint2>(key.exponents);
#pragma unroll
        for (int i = 0; i < blocks; ++i) codes[i] = at<uint4>(key.codes + fp8_block * i + 16 * quarter);
#pragma unroll
        for (int i = 0; i < 2; ++i) rotated[i] = at<uint4>(key.rotated + 16 * quarter + 8 * i);
    }

    TANDEM_DEVICE void unpack(uint16_t* row) const {
        auto* to = reinterpret_cast<uint4*>(row + 16 * (threadIdx.x % 4));
#pragma unroll
        for (int i = 0; i < blocks; ++i)
            unpack_fp8(codes[i], int8_t((i < 4 ? exponents.x : exponents.y) >> (8 * (i % 4))), to + 8 * i);
            // The copy goes by words, since ROCm 7 keeps in memory a vector that is only copied.
#pragma unroll
        for (int i = 0; i < 2; ++i) to[8 * blocks + i] = {rotated[i].x, rotated[i].y, rotated[i].z, rotated[i].w};
    }
};

// A key of the window fills `codes`. A compressed row has its codes in x and y, and four scales in z.
template <>
struct KeyQuarter<Version::V41> {
    static constexpr int parts = head_width / 64;
    uint4 codes[parts], exponents{};
    bool is_window_key;

    TANDEM_DEVICE KeyQuarter(const std::byte* entry, bool in_window) : is_window_key(in_window) {
        const int quarter = int(threadIdx.x) % 4;
        if (in_window) {
            const auto& key = at<PackedWindowKey>(entry);
            exponents = at<uint4>(key.exponents);
#pragma unroll
            for (int i = 0; i < parts; ++i) codes[i] = at<uint4>(key.codes + 64 * i + 16 * quarter);
        } else {
            const auto& key = at<PackedRow>(entry);
#pragma unroll
            for (int i = 0; i < parts; ++i) {
                const uint2 sixteen = at<uint2>(key.codes + 32 * i + 8 * quarter);
                codes[i] = {sixteen.x, sixteen.y, at<uint32_t>(key.scales + 4 * i), 0};
            }
        }
    }

    TANDEM_DEVICE void unpack(uint16_t* row) const {
        const int quarter = int(threadIdx.x) % 4;
        auto* to = reinterpret_cast<uint4*>(row + 16 * quarter);
        if (is_window_key) {
#pragma unroll
            for (int i = 0; i < parts; ++i) {
                const uint32_t four = i < 2 ? exponents.x : i < 4 ? exponents.y : i < 6 ? exponents.z : exponents.w;
                unpack_fp8(codes[i], int8_t(four >> (16 * (i % 2) + 8 * (quarter / 2))), to + 8 * i);
            }
        } else {
#pragma unroll
            for (int i = 0; i < parts; ++i) {
                // An E4M3 code, shifted, is the binary16 of its value / 256.
                const uint32_t factors = scale_halves((codes[i].z >> (8 * quarter) & 0x7f) * 0x00800080, 0x5c005c00);
                to[8 * i] = unpack_nv4(codes[i].x, factors);
                to[8 * i + 1] = unpack_nv4(codes[i].y, factors);
            }
        }
    }
};

}  // namespace tandem::ops::deepseek::gpu

// Random numbers that are the same on every machine. Each is a hash of the seed, a tensor's name and an index, so any
// part of a tensor can be made alone. Floating point in this folder keeps to steps that no compiler can fuse.
#pragma once

#include <cstdint>
#include <string_view>

namespace tandem::models::synthetic {

// Word `index` of the stream `key`: the SplitMix64 finaliser over a Weyl sequence.
constexpr uint64_t word(uint64_t key, uint64_t index) {
    uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

constexpr uint64_t stream_key(uint64_t seed, std::string_view name) {
    uint64_t key = word(0, seed);
    for (const char c : name) key = word(key, static_cast<unsigned char>(c));
    return key;
}

// Bell-shaped, with mean 0 and standard deviation 65536: the centred sum of four 16-bit uniforms, times sqrt(3).
constexpr double bell(uint64_t bits) {
    const auto sum =
        static_cast<int64_t>((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
    const int64_t scaled = (sum - 131070) * 113512 / 65536;
    return static_cast<double>(scaled);
}

// sqrt(n) to 16 fractional bits.
constexpr double fixed_root(uint64_t n) {
    uint64_t root = 0;
    for (uint64_t bit = uint64_t{1} << 31; bit != 0; bit >>= 1) {
        if ((root | bit) * (root | bit) <= n << 32) root |= bit;
    }
    return static_cast<double>(root) / 65536.0;
}

// The nearest binary16 to a value below 65504 in magnitude. Ties go away from zero, unlike in the engine's rounding.
constexpr uint16_t nearest_half(double x) {
    const uint32_t sign = x < 0 ? 0x8000 : 0;
    const auto half_steps = static_cast<uint64_t>((x < 0 ? -x : x) * 0x1p25);
    uint32_t shift = 0;
    while ((half_steps >> shift) >= 4096) ++shift;
    return static_cast<uint16_t>(sign | ((shift << 10) + (((half_steps >> shift) + 1) >> 1)));
}

constexpr double positive_half_value(uint16_t half) {
    const uint64_t exponent = half >> 10, mantissa = half & 1023;
    return static_cast<double>(exponent != 0 ? (1024 + mantissa) << (exponent - 1) : mantissa) / 0x1p24;
}

}  // namespace tandem::models::synthetic

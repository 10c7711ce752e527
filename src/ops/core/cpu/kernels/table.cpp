#include "ops/core/cpu/kernels/entries.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

uint32_t checksum(const std::byte* data, size_t bytes, int streams, bool prefetches) {
    constexpr size_t lead = 4096;
    const size_t length = bytes / streams;
    Words sum{};
    for (size_t first = 0; first < length; first += sizeof sum) {
        for (size_t at = first; at < bytes; at += length) {
            if (prefetches) prefetch(data + at + lead, cache_line);
            sum = sum + load_words(data + at);
        }
    }
    uint32_t words[lanes], total = 0;
    store(words, sum);
    for (const uint32_t word : words) total += word;
    return total;
}

constinit const Kernels kernels = {
    .multiply_quantised = multiply_quantised,
    .multiply_floats = multiply_floats,
    .quantise = quantise,
    .add_norm = add_norm,
    .activate = activate,
    .route = route,
    .checksum = checksum,
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET

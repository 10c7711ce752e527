#include "backend/cpu/kernels/entries.h"

namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET {

// Reads ahead as the products do, so that the rate it shows is one that they cannot exceed.
uint32_t checksum(const std::byte* data, size_t bytes) {
    constexpr size_t lead = 4096;
    Words sum{};
    for (size_t at = 0; at < bytes; at += sizeof sum) {
        prefetch(data + at + lead, cache_line);
        sum = sum + load_words(data + at);
    }
    uint32_t words[lanes], total = 0;
    store(words, sum);
    for (const uint32_t word : words) total += word;
    return total;
}

constinit const Kernels kernels = {
    .multiply_quantised = multiply_quantised,
    .multiply_floats = multiply_floats,
    .make_operand = make_operand,
    .activate = activate,
    .update_streams = update_streams,
    .read_streams = read_streams,
    .store_keys = store_keys,
    .make_index_queries = make_index_queries,
    .score_index_keys = score_index_keys,
    .attend = attend,
    .route = route,
    .checksum = checksum,
};

}  // namespace tandem::backend::cpu::TANDEM_INSTRUCTION_SET

#include "models/deepseek41/engram_hash.h"

#include "base/error.h"

namespace tandem::models::deepseek41 {
namespace {

constexpr int max_tables = 8;
constexpr int64_t max_table_rows = int64_t{1} << 31;

std::vector<uint64_t> read_constants(const Keys& keys, std::string_view key, size_t count, int64_t low, int64_t high) {
    const std::vector<int64_t> values = keys.integers(key);
    if (values.size() != count)
        refuse("{} has {} entries, but the model's sizes call for {}", keys.full(key), values.size(), count);
    for (const int64_t value : values)
        if (value < low || value > high)
            refuse("{} holds {}, outside the range of {} to {}", keys.full(key), value, low, high);
    return {values.begin(), values.end()};
}

std::vector<int> read_engram_layers(const Keys& keys, int count) {
    std::vector<int> layers;
    for (const int64_t layer : keys.has("ple.layers") ? keys.integers("ple.layers") : std::vector<int64_t>()) {
        if (layer <= (layers.empty() ? -1 : layers.back()) || layer >= count || layers.size() == max_tables)
            refuse("{} must name at most {} of the {} layers, in ascending order", keys.full("ple.layers"), max_tables,
                   count);
        layers.push_back(int(layer));
    }
    return layers;
}

}  // namespace

void EngramHash::add_rows(int table, std::span<const int32_t> tokens, int first, std::vector<uint32_t>& rows) const {
    for (int position = first; position < std::ssize(tokens); ++position) {
        uint64_t hash = 0;
        for (int back = 0, column = table * columns(); back < longest_ngram; ++back) {
            hash ^= (back <= position ? token_map[tokens[position - back]] : padding) *
                    multipliers[table * longest_ngram + back];
            for (int head = 0; head < heads && back > 0; ++head, ++column)
                rows.push_back(uint32_t(offsets[column] + hash % primes[column]));
        }
    }
}

EngramHash read_engram_hash(const Keys& keys, Dialect dialect, int layers, int vocabulary) {
    EngramHash hash;
    hash.layers = read_engram_layers(keys, layers);
    if (hash.layers.empty()) return hash;
    // ds4 writes only the released shape, and has no keys for it.
    const auto in_ds4 = [&](int64_t value) { return dialect == Dialect::Ds4 ? std::optional(value) : std::nullopt; };
    hash.longest_ngram = keys.integer("ple.ngram_size", 2, 8, in_ds4(4));
    hash.heads =
        keys.integer("ple.heads_per_ngram", 1, max_width / engram_row_width / (hash.longest_ngram - 1), in_ds4(8));
    keys.expect("embedding_length_per_layer_input", engram_row_width, in_ds4(engram_row_width));

    const size_t tables = hash.layers.size(), columns = hash.columns();
    hash.token_map = read_constants(keys, "engram.token_map", vocabulary, 0, INT32_MAX);
    hash.multipliers = read_constants(keys, "ple.layer_multipliers", tables * hash.longest_ngram, 0, INT64_MAX);
    hash.primes = read_constants(keys, "ple.head_vocab_sizes", tables * columns, 2, max_table_rows - 1);
    if (dialect == Dialect::Ds4) {
        hash.padding = keys.integer("engram.pad_id", 0, INT32_MAX);
        for (size_t i = 0; i < hash.primes.size(); ++i)
            hash.offsets.push_back(i % columns == 0 ? 0 : hash.offsets[i - 1] + hash.primes[i - 1]);
    } else {
        hash.padding = hash.token_map[keys.integer("engram.pad_token_id", 0, vocabulary - 1)];
        hash.offsets = read_constants(keys, "ple.head_offsets", tables * columns, 0, max_table_rows - 1);
    }
    for (size_t i = 0; i < hash.primes.size(); ++i)
        if (hash.offsets[i] + hash.primes[i] >= uint64_t{max_table_rows})
            refuse("Engram's column {} ends at row {}, and only 2^31 rows are supported", i,
                   hash.offsets[i] + hash.primes[i]);
    return hash;
}

}  // namespace tandem::models::deepseek41

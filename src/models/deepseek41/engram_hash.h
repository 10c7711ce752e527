// Engram: which rows of its tables a token reads. They depend only on its id and the few before it, which the host
// keeps with every sequence, so snapshots and rollback need no further state.
#pragma once

#include <span>
#include <vector>

#include "models/deepseek41/dialect.h"

namespace tandem::models::deepseek41 {

constexpr int engram_row_width = 256;

// Each layer has a table, and each table has a column for every head of every n-gram, from bigrams up.
struct EngramHash {
    std::vector<int> layers;  // ascending; none if the model has no Engram
    int longest_ngram = 0, heads = 0;
    std::vector<uint64_t> token_map;
    uint64_t padding = 0;                   // the mapped id of the positions before a sequence
    std::vector<uint64_t> multipliers;      // [table][longest_ngram]
    std::vector<uint64_t> primes, offsets;  // [table][column]: its number of rows, and its first

    [[nodiscard]] int columns() const { return (longest_ngram - 1) * heads; }
    // Appends the rows of each position of `tokens`, from `first` on.
    void add_rows(int table, std::span<const int32_t> tokens, int first, std::vector<uint32_t>& rows) const;
};

// Refuses constants that contradict each other. find_tensors compares them with the tables.
EngramHash read_engram_hash(const Keys& keys, Dialect dialect, int layers, int vocabulary);

}  // namespace tandem::models::deepseek41

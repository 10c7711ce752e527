// Finds the spellings of a set of tokens in text.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tandem/text/token.h"

namespace tandem::text {

class SpellingFinder {
public:
    struct Match {
        size_t offset;
        size_t size;
        Token token;
    };

    // A spelling that is added twice keeps its first token. An empty one is never found.
    void add(std::string_view spelling, Token token);

    // Returns the leftmost spelling, and the longest of those that start there.
    [[nodiscard]] std::optional<Match> find(std::string_view text) const;

private:
    // These form a trie whose root is node 0.
    std::unordered_map<uint64_t, size_t> edges_;
    std::vector<std::optional<Token>> token_at_node_{std::nullopt};
    std::bitset<256> first_bytes_;  // spares most of a text the hash lookup
};

}  // namespace tandem::text

// Byte-pair encoding over token ids.
#pragma once

#include <cstdint>
#include <limits>
#include <unordered_map>
#include <vector>

#include "tandem/text/token.h"

namespace tandem::text {

class Merges {
public:
    // Appends to the list. A pair that is listed twice keeps its first place.
    void add(Token left, Token right, Token joined);

    // Joins the adjacent pair that is earliest in the list, the leftmost on a tie, until no adjacent pair is listed.
    void apply(std::vector<Token>& tokens) const;

private:
    static constexpr uint32_t unlisted = std::numeric_limits<uint32_t>::max();

    struct Merge {
        uint32_t rank = unlisted;
        Token joined = 0;
    };

    [[nodiscard]] Merge find(Token left, Token right) const;
    void apply_by_scanning(std::vector<Token>& tokens) const;
    void apply_by_queue(std::vector<Token>& tokens) const;

    std::unordered_map<uint64_t, Merge> by_pair_;
};

}  // namespace tandem::text

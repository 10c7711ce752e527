// A trie of a vocabulary's ordinary tokens, so that tokens with a common prefix are tried against a grammar together.
#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tandem/text/token.h"
#include "text/grammar/matcher.h"

namespace tandem::grammar {

class TokenTrie {
public:
    using SpelledToken = std::pair<std::string_view, text::Token>;

    // No spelling may be empty.
    explicit TokenTrie(std::vector<SpelledToken> tokens);

    // Sets `allowed[token]` for the tokens that can be read from `state`. If that takes too much work, tokens of
    // several bytes may be left out. Those of one byte never are, and they can spell anything.
    void allow(Matcher& matcher, Matcher::State state, std::span<uint8_t> allowed) const;

private:
    // The entries are in depth-first order.
    struct Entry {
        text::Token token;  // that ends here, or -1
        uint32_t end;       // of its descendants
        uint32_t depth : 24;
        uint32_t byte : 8;
    };

    std::vector<Entry> entries_;
    size_t longest_ = 0;
};

}  // namespace tandem::grammar

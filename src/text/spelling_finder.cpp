#include "text/spelling_finder.h"

namespace tandem::text {
namespace {

uint64_t edge_key(size_t node, char byte) { return node << 8 | static_cast<uint8_t>(byte); }

}  // namespace

void SpellingFinder::add(std::string_view spelling, Token token) {
    if (spelling.empty()) return;
    first_bytes_.set(static_cast<uint8_t>(spelling.front()));
    size_t node = 0;
    for (const char byte : spelling) {
        const auto [edge, is_new] = edges_.try_emplace(edge_key(node, byte), token_at_node_.size());
        if (is_new) token_at_node_.emplace_back();
        node = edge->second;
    }
    if (!token_at_node_[node]) token_at_node_[node] = token;
}

std::optional<SpellingFinder::Match> SpellingFinder::find(std::string_view text) const {
    for (size_t start = 0; start < text.size(); ++start) {
        if (!first_bytes_[static_cast<uint8_t>(text[start])]) continue;
        std::optional<Match> longest;
        size_t node = 0;
        for (size_t at = start; at < text.size(); ++at) {
            const auto edge = edges_.find(edge_key(node, text[at]));
            if (edge == edges_.end()) break;
            node = edge->second;
            if (const std::optional<Token> token = token_at_node_[node]) longest = {start, at + 1 - start, *token};
        }
        if (longest) return longest;
    }
    return std::nullopt;
}

}  // namespace tandem::text

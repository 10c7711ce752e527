#include "text/grammar/token_trie.h"

#include <algorithm>

namespace tandem::grammar {
namespace {

constexpr uint64_t most_work_of_mask = 300'000;

}  // namespace

TokenTrie::TokenTrie(std::vector<SpelledToken> tokens) {
    std::sort(tokens.begin(), tokens.end());

    std::vector<size_t> path;
    const auto leave = [&](size_t depth) {
        for (; path.size() > depth; path.pop_back()) entries_[path.back()].end = entries_.size();
    };
    std::string_view last;
    for (const auto& [bytes, token] : tokens) {
        // A repeated token gets a last entry of its own.
        leave(std::mismatch(bytes.begin(), bytes.end() - 1, last.begin(), last.end()).first - bytes.begin());
        while (path.size() < bytes.size()) {
            entries_.push_back({-1, 0, static_cast<uint32_t>(path.size()), static_cast<uint8_t>(bytes[path.size()])});
            path.push_back(entries_.size() - 1);
        }
        entries_.back().token = token;
        last = bytes;
        longest_ = std::max(longest_, bytes.size());
    }
    leave(0);
}

void TokenTrie::allow(Matcher& matcher, Matcher::State state, std::span<uint8_t> allowed) const {
    const uint64_t work_limit = matcher.work() + most_work_of_mask;
    std::vector<Matcher::State> states(longest_ + 1, state);
    for (size_t index = 0; index < entries_.size();) {
        const Entry entry = entries_[index];
        const Matcher::State from = states[entry.depth];
        const auto byte = static_cast<Symbol>(entry.byte);
        Matcher::State next = matcher.known_next(from, byte);
        if (next == Matcher::unknown) {
            next = entry.depth == 0 || matcher.work() < work_limit ? matcher.next(from, byte) : Matcher::dead;
        }
        if (next == Matcher::dead) {
            index = entry.end;
            continue;
        }
        if (entry.token >= 0) allowed[entry.token] = 1;
        states[entry.depth + 1] = next;
        ++index;
    }
}

}  // namespace tandem::grammar

#include "text/merges.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <utility>

namespace tandem::text {
namespace {

// Nearly every piece is this short, and for those a quadratic scan beats setting up a queue.
constexpr size_t scan_limit = 64;

uint64_t pair_key(Token left, Token right) { return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right); }

// Orders pairs by rank, then by position. One heap would cost log n a pair. Here the merge list bounds the number of
// ranks, and the positions of a rank arrive in order when, as in a trained list, each token comes from one merge.
class PairQueue {
public:
    [[nodiscard]] bool empty() const { return by_rank_.empty(); }

    void push(uint32_t rank, size_t position) {
        std::deque<size_t>& positions = by_rank_[rank];
        if (positions.empty() || positions.back() < position) {
            positions.push_back(position);
        } else {
            positions.insert(std::ranges::upper_bound(positions, position), position);
        }
    }

    std::pair<uint32_t, size_t> pop() {
        auto& [rank, positions] = *by_rank_.begin();
        const std::pair first(rank, positions.front());
        positions.pop_front();
        if (positions.empty()) by_rank_.erase(by_rank_.begin());
        return first;
    }

private:
    std::map<uint32_t, std::deque<size_t>> by_rank_;
};

}  // namespace

void Merges::add(Token left, Token right, Token joined) {
    by_pair_.try_emplace(pair_key(left, right), Merge{static_cast<uint32_t>(by_pair_.size()), joined});
}

Merges::Merge Merges::find(Token left, Token right) const {
    const auto found = by_pair_.find(pair_key(left, right));
    return found == by_pair_.end() ? Merge{} : found->second;
}

void Merges::apply(std::vector<Token>& tokens) const {
    if (tokens.size() <= scan_limit) {
        apply_by_scanning(tokens);
    } else {
        apply_by_queue(tokens);
    }
}

void Merges::apply_by_scanning(std::vector<Token>& tokens) const {
    std::array<Merge, scan_limit> pairs;  // pairs[i] joins tokens i and i + 1
    for (size_t i = 0; i + 1 < tokens.size(); ++i) pairs[i] = find(tokens[i], tokens[i + 1]);

    while (tokens.size() > 1) {
        const auto end = pairs.begin() + std::ssize(tokens) - 1;
        const auto best = std::ranges::min_element(pairs.begin(), end, {}, &Merge::rank);
        if (best->rank == unlisted) return;
        const std::ptrdiff_t i = best - pairs.begin();
        tokens[i] = best->joined;
        tokens.erase(tokens.begin() + i + 1);
        std::copy(best + 1, end, best);
        if (i > 0) pairs[i - 1] = find(tokens[i - 1], tokens[i]);
        if (i + 1 < std::ssize(tokens)) pairs[i] = find(tokens[i], tokens[i + 1]);
    }
}

void Merges::apply_by_queue(std::vector<Token>& tokens) const {
    constexpr Token absorbed = -1;
    struct Link {
        size_t previous;
        size_t next;
        Merge with_next;
    };
    const size_t end = tokens.size();
    std::vector<Link> links(end);
    PairQueue queue;
    const auto offer = [&](size_t at) {
        Link& link = links[at];
        link.with_next = link.next == end ? Merge{} : find(tokens[at], tokens[link.next]);
        if (link.with_next.rank != unlisted) queue.push(link.with_next.rank, at);
    };
    for (size_t at = 0; at < end; ++at) {
        links[at] = {at - 1, at + 1, {}};
        offer(at);
    }

    while (!queue.empty()) {
        const auto [rank, at] = queue.pop();
        Link& link = links[at];
        if (tokens[at] == absorbed || link.with_next.rank != rank) continue;  // an earlier merge took one of the two
        tokens[at] = link.with_next.joined;
        tokens[link.next] = absorbed;
        link.next = links[link.next].next;
        if (link.next != end) links[link.next].previous = at;
        if (at > 0) offer(link.previous);
        offer(at);
    }
    std::erase(tokens, absorbed);
}

}  // namespace tandem::text

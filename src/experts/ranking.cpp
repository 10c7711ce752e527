#include "experts/ranking.h"

#include <cmath>
#include <numeric>

namespace tandem::experts {
namespace {

// A swap needs a lead of this many standard deviations, because among many equally likely experts the most counted
// leads the least by chance alone.
constexpr float required_lead = 2;

}  // namespace

Ranking::Ranking(const Hotness& prior, int routes_per_row) : routes_per_row_(routes_per_row) {
    for (const std::vector<uint64_t>& row : prior.counts) {
        const double total = std::accumulate(row.begin(), row.end(), 0.0);
        const double scale = std::min(1.0, double(half_life) * routes_per_row / std::max(total, 1.0));
        std::vector<float>& own = counts_.emplace_back();
        for (const uint64_t count : row) own.push_back(float(double(count) * scale));
    }
}

void Ranking::add(int layer, std::span<const int32_t> routes) {
    static const float decay = std::exp2(-1.0F / half_life);
    std::vector<float>& counts = counts_[layer];
    const size_t rows = routes.size() / routes_per_row_;
    const float batch_decay = std::exp2(-float(rows) / half_life);
    // Subnormal counts would be slow.
    for (float& count : counts) count = count > 1e-6F ? count * batch_decay : 0;
    float weight = 1;
    for (size_t row = rows; row-- > 0; weight *= decay)
        for (const int32_t expert : routes.subspan(row * routes_per_row_, routes_per_row_))
            if (expert >= 0) counts[expert] += weight;
}

Hotness Ranking::as_hotness() const {
    Hotness table;
    for (const std::vector<float>& row : counts_) {
        std::vector<uint64_t>& rounded = table.counts.emplace_back();
        for (const float count : row) rounded.push_back(std::llround(count));
    }
    return table;
}

std::vector<double> Ranking::shares(int layer) const {
    const std::vector<float>& counts = counts_[layer];
    const double total = std::accumulate(counts.begin(), counts.end(), double(counts.size()));
    std::vector<double> shares;
    for (const float count : counts) shares.push_back((count + 1) / total);
    return shares;
}

std::optional<Swap> Ranking::best_swap(int layer, std::span<const std::byte* const> places) const {
    const std::vector<float>& counts = counts_[layer];
    int in = -1, out = -1;
    for (int expert = 0; expert < std::ssize(counts); ++expert) {
        if (places[expert] == nullptr && (in < 0 || counts[expert] > counts[in])) in = expert;
        if (places[expert] != nullptr && (out < 0 || counts[expert] <= counts[out])) out = expert;
    }
    if (in < 0 || out < 0 || !leads(layer, in, out)) return std::nullopt;
    return Swap{layer, in, out, counts[in] - counts[out]};
}

bool Ranking::leads(int layer, int expert, int other) const {
    const float first = counts_[layer][expert], second = counts_[layer][other];
    return first - second > required_lead * std::sqrt(first + second);
}

}  // namespace tandem::experts

#include "server/min_tokens.h"

#include <algorithm>

#include "text/bit_mask_guide.h"

namespace tandem::server {
namespace {

class MinTokensGuide final : public text::BitMaskGuide {
public:
    MinTokensGuide(std::shared_ptr<text::Guide> inner, std::vector<text::Token> end_tokens, int count)
        : inner_(std::move(inner)), end_tokens_(std::move(end_tokens)), remaining_(count) {}

    std::optional<text::Token> review(text::Token sampled) override {
        const std::optional<text::Token> kept = inner_ ? inner_->review(sampled) : sampled;
        return kept && remaining_ > 0 && std::ranges::count(end_tokens_, *kept) > 0 ? std::nullopt : kept;
    }

    bool mask_bits(std::span<uint32_t> allowed) override {
        if (!inner_ || !inner_->mask_bits(allowed)) std::ranges::fill(allowed, ~0U);
        if (remaining_ == 0) return true;
        std::vector<uint32_t> others(allowed.begin(), allowed.end());
        for (const text::Token token : end_tokens_) others[token / 32] &= ~(1U << (token % 32));
        if (std::ranges::any_of(others, std::identity())) std::ranges::copy(others, allowed.begin());
        return true;
    }

    void advance(text::Token kept) override {
        if (inner_) inner_->advance(kept);
        remaining_ -= int(remaining_ > 0);
    }

private:
    std::shared_ptr<text::Guide> inner_;
    std::vector<text::Token> end_tokens_;
    int remaining_;
};

}  // namespace

std::shared_ptr<text::Guide> with_min_tokens(std::shared_ptr<text::Guide> guide, std::vector<text::Token> end_tokens,
                                             int count) {
    if (count == 0 || end_tokens.empty()) return guide;
    return std::make_shared<MinTokensGuide>(std::move(guide), std::move(end_tokens), count);
}

}  // namespace tandem::server

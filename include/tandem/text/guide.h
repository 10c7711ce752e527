// The interface of constrained decoding: a grammar, a thinking budget or a forced call.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tandem/base/export.h"
#include "tandem/text/token.h"

namespace tandem::text {

// Each token is first sampled freely. Only if the guide rejects it is it sampled again, among the tokens that the guide
// allows, so a guide costs little while the model obeys it. A guide sees the kept tokens in order, and never a draft.
class TANDEM_API Guide {
public:
    virtual ~Guide() = default;

    // Returns the token to keep: `sampled`, or another that the guide forces in its place. Returning nothing asks for
    // a mask and a second sample.
    [[nodiscard]] virtual std::optional<Token> review(Token sampled) = 0;
    // Follows a review that returned nothing. Sets the logit of each token that may not come next to minus infinity,
    // and must leave at least one.
    virtual void mask(std::span<float> logits) = 0;
    // The same mask as bits, which spares the engine reading the logits from the device. Sets bit `t % 32` of word
    // `t / 32` for each token t that may come next; all are 0 before. A guide that returns false gets `mask` instead.
    [[nodiscard]] virtual bool mask_bits(std::span<uint32_t> /*allowed*/) { return false; }
    virtual void advance(Token kept) = 0;
};

}  // namespace tandem::text

// Steers an answer: a grammar, a thinking budget, a forced call.
#pragma once

#include <optional>
#include <span>

#include "tandem/base/export.h"
#include "tandem/text/token.h"

namespace tandem::text {

// Each token is drawn freely first, and only one that the guide rejects is drawn again among those that it allows. So
// a guide costs little while the model obeys it. It sees only tokens that are kept, in order, and never a draft.
class TANDEM_API Guide {
public:
    virtual ~Guide() = default;

    // The token to keep: `drawn`, or another that the guide forces in its place. Nothing asks for a second draw.
    [[nodiscard]] virtual std::optional<Token> review(Token drawn) = 0;
    // After a review that gave nothing: sets the logit of each token that may not come next to minus infinity. At least
    // one must be left.
    virtual void mask(std::span<float> logits) = 0;
    virtual void advance(Token kept) = 0;
};

}  // namespace tandem::text

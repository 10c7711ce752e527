// Drafts for speculative decoding. They change how fast tokens are generated, never which tokens.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/text/token.h"

namespace tandem::engine {

constexpr int max_draft_width = 6;  // rows of a verify step: the last token and five draft tokens

struct Draft {
    std::vector<text::Token> tokens{};
    // The chance that each token is accepted if those before it are. The engine calibrates these, and takes a missing
    // one as 0.5.
    std::vector<float> confidences{};
};

// Takes the prompt and the tokens generated so far.
using Drafter = std::function<Draft(std::span<const text::Token>)>;

// The n-gram drafter. It finds the longest earlier match of the text's end, the latest among equals, and proposes what
// followed it.
TANDEM_API Draft draft_from_context(std::span<const text::Token> text);

}  // namespace tandem::engine

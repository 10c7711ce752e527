// Guesses at the next tokens. They can change a generation's speed, and nothing else.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/text/token.h"

namespace tandem::engine {

constexpr int max_draft_width = 6;  // of a verify step: the last token and five guesses

struct Draft {
    std::vector<text::Token> tokens{};
    // That each is right if those before it are. They need not be calibrated, and missing ones count as a half.
    std::vector<float> confidences{};
};

// Takes the text so far.
using Drafter = std::function<Draft(std::span<const text::Token>)>;

// Continues the latest of the longest earlier matches of the text's end.
TANDEM_API Draft draft_from_context(std::span<const text::Token> text);

}  // namespace tandem::engine

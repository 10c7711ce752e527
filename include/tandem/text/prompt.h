// A conversation as the model reads it. The layout is in docs/chat-format.md.
#pragma once

#include <string>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/text/checkpoint.h"
#include "tandem/text/conversation.h"
#include "tandem/text/tokenizer.h"

namespace tandem::text {

struct Prompt {
    std::string text{};
    // BOS included. Not always the encoding of `text`: a control token's spelling inside a message stays ordinary text.
    std::vector<Token> ids{};
    // Whether the reply starts as reasoning.
    bool reasoning_open = false;
    // To be fed to the model when that reasoning ends: the opening of a forced tool call. Otherwise empty.
    std::vector<Token> after_reasoning{};
    // Whether it ends with the opening of a forced tool call.
    bool calls_open = false;
    // The ids before the first turn, which other conversations of the same client share.
    int system_length = 0;
};

// Refuses a vocabulary without the chat tokens, and a schema that is not JSON.
TANDEM_API Prompt render_prompt(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint);

}  // namespace tandem::text

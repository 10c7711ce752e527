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
    // These include BOS if the model expects it. They are not always the encoding of `text`, because a control token's
    // spelling inside a message stays ordinary text.
    std::vector<Token> ids{};
    // Whether the reply starts as reasoning.
    bool reasoning_open = false;
    // The opening of a forced tool call, to be fed to the model when that reasoning ends. It is empty otherwise.
    std::vector<Token> after_reasoning{};
    // Whether the prompt ends with the opening of a forced tool call.
    bool calls_open = false;
    // The number of ids of the system text, the tools and any leading developer messages. Other conversations of the
    // same client share them.
    int system_length = 0;
    // Any of these ends the reply. Pass them on as the `end_tokens` of a job or a GenerateRequest.
    std::vector<Token> end_tokens{};
    // For each later message, and for the reply if the prompt opens it, the number of ids that lie wholly before it.
    std::vector<int> message_starts{};
};

// Uses the chat format of the tokenizer's model. Only DeepSeek V4's format reads `checkpoint`. Refuses a vocabulary
// without the chat tokens, a schema that is not JSON, and a prompt of more than 128 MiB.
TANDEM_API Prompt render_prompt(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint);
// Throws TooManyTokens as soon as the prompt is sure to be longer than `max_tokens`.
TANDEM_API Prompt render_prompt(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint,
                                size_t max_tokens);

}  // namespace tandem::text

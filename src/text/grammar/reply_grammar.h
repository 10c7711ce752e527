// The grammar of what follows the reasoning: content, tool calls and EOS.
#pragma once

#include <optional>

#include "tandem/text/conversation.h"
#include "text/grammar/network.h"

namespace tandem::grammar {

struct ReplyGrammar {
    Network network;
    Node content = 0;
    Node after_calls = 0;
    // These two exist if there are tools.
    std::optional<Node> after_first_dsml{};
    std::optional<Node> first_invoke{};
};

// Whether the request binds its reply at all.
bool needs_grammar(const text::Conversation& conversation);

// A refusal names the response format or the tool, and the path in its schema.
ReplyGrammar compile_reply_grammar(const text::Conversation& conversation);

}  // namespace tandem::grammar

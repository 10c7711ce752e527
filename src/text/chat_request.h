// The part of a Chat Completions request that decides the prompt.
#pragma once

#include "base/json_field.h"
#include "tandem/text/conversation.h"

namespace tandem::text {

class ChatFormat;

// `request` comes from parse_json. `defaults` applies where the request is silent about thinking. Other fields, such
// as the sampling settings, are left to the caller. A refusal names the field, as in "messages[2].role".
Conversation read_chat_request(const Json& request, const ChatFormat& format, std::optional<Thinking> defaults = {});

// Reads the thinking switches of any protocol. `own_effort` is the field in which that protocol states the effort, and
// `thinking` holds the defaults.
Thinking read_thinking(const JsonField& request, const JsonField& own_effort, Thinking thinking);

// Reads vLLM's switches for a last message of the assistant, which every protocol takes.
void read_continuation(const JsonField& request, Conversation& conversation);

}  // namespace tandem::text

// The part of a Chat Completions request that decides the prompt.
#pragma once

#include "tandem/text/conversation.h"
#include "text/json_field.h"

namespace tandem::text {

// `request` comes from parse_json. `defaults` applies where the request is silent about thinking. Other fields, such
// as the sampling settings, are left to the caller. A refusal names the field, as in "messages[2].role".
Conversation read_chat_request(const Json& request, Thinking defaults = {});

// For any protocol. `own_effort` is the field in which it states the effort, and `thinking` holds the defaults.
Thinking read_thinking(const JsonField& request, const JsonField& own_effort, Thinking thinking);

}  // namespace tandem::text

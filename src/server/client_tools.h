// Tools that the provider's own servers would run, and tools that a client's search loads in the middle of a
// conversation.
#pragma once

#include "base/json_field.h"
#include "tandem/text/conversation.h"

namespace tandem::server {

// A request may list such tools beside its own, and they are then dropped. Call this if it has no others, since the
// model would invent their results.
void refuse_hosted_tools(const JsonField& tools);

// The text that shows a tool where it is loaded. Adding it to the prompt's list would change the start of the prompt.
std::string loaded_tool_text(const text::Tool& tool);

}  // namespace tandem::server

// The part of a Responses request that decides the prompt.
#pragma once

#include <map>

#include "server/request.h"

namespace tandem::server {

// A tool as the client declared it. The model sees only functions with flat names.
struct DeclaredTool {
    std::string name{};
    std::optional<std::string> space{};
    bool custom = false;  // it takes free text, which the model passes as the string `input`
};

// The key is the name that the model sees.
using DeclaredTools = std::map<std::string, DeclaredTool>;

text::Conversation read_responses_request(const JsonField& root, text::Thinking defaults, DeclaredTools& declared);

}  // namespace tandem::server

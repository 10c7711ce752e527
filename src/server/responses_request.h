// The part of a Responses request that decides the prompt.
#pragma once

#include <map>

#include "server/request.h"

namespace tandem::server {

// A tool as the client declared it. The model sees only functions with flat names.
struct DeclaredTool {
    enum class Kind {
        Function,
        Custom,  // it takes free text, which the model passes as the string `input`
        Search,  // the client's search for more tools
    };

    std::string name{};
    std::optional<std::string> space{};
    Kind kind = Kind::Function;
    bool deferred = false;
};

// The key is the name that the model sees.
using DeclaredTools = std::map<std::string, DeclaredTool>;

// `input` is the array from ResponseStore::whole_input.
text::Conversation read_responses_request(const JsonField& root, const JsonField& input, text::Thinking defaults,
                                          DeclaredTools& declared);

}  // namespace tandem::server

// What every chat format needs in order to render the tool calls and results that a client sends back.
#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json.h"
#include "tandem/text/conversation.h"

namespace tandem::text {

// Clients send back whatever the model wrote, and damaged arguments must not stop a conversation. So text that is not
// a JSON object becomes the string member "arguments".
Json arguments_object(const ToolCall& call);

// Call ids never reach the prompt, so only the order of the results tells the model which one answers which call.
class CallOrder {
public:
    CallOrder() = default;
    // The calls must outlive this object.
    explicit CallOrder(const std::vector<ToolCall>& calls);

    // The sort is stable. A result with an unknown id sorts with the first call's.
    void sort(std::span<const Message*> results) const;

private:
    std::unordered_map<std::string_view, size_t> index_of_id_;
};

}  // namespace tandem::text

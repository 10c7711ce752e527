#include "text/call_history.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tandem::text {

Json arguments_object(const ToolCall& call) {
    std::optional<Json> parsed = try_parse_json(call.arguments);
    return parsed && parsed->is_object() ? std::move(*parsed) : Json::object({{"arguments", call.arguments}});
}

CallOrder::CallOrder(const std::vector<ToolCall>& calls) {
    for (size_t i = 0; i < calls.size(); ++i) {
        if (!calls[i].id.empty()) index_of_id_[calls[i].id] = i;
    }
}

void CallOrder::sort(std::span<const Message*> results) const {
    std::ranges::stable_sort(results, {}, [&](const Message* result) {
        const auto found = index_of_id_.find(result->call_id);
        return found == index_of_id_.end() ? 0 : found->second;
    });
}

}  // namespace tandem::text

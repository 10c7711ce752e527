#include "server/response_store.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json_writer.h"
#include "server/api_error.h"

namespace tandem::server {
namespace {

// References could otherwise make a small request as large as the store, many times over.
constexpr size_t max_referenced_bytes = size_t{128} << 20;

[[noreturn]] void refuse_as_not_stored(const JsonField& id, const char* code) {
    ApiError error(400,
                   fmt::format("{} is {}, which is not stored here; send the whole history", id.path(),
                               printable(id.string(), 80)),
                   code);
    error.field = id.path();
    throw ApiError(error);
}

}  // namespace

void ResponseStore::add(Entry entry) {
    const auto size_of = [](const Entry& of) { return of.input.size() + of.response.size(); };
    if (size_of(entry) > max_bytes_) return;
    const std::lock_guard lock(mutex_);
    entries_.push_front(std::make_shared<const Entry>(std::move(entry)));
    size_t count = 0, bytes = 0;
    entries_.remove_if(
        [&](const auto& kept) { return ++count > max_entries_ || (bytes += size_of(*kept)) > max_bytes_; });
}

std::shared_ptr<const ResponseStore::Entry> ResponseStore::find(std::string_view id) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& entry) { return entry->id == id || std::ranges::count(entry->item_ids, id) > 0; });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return entries_.front();
}

bool ResponseStore::remove(std::string_view id) {
    const std::lock_guard lock(mutex_);
    return entries_.remove_if([&](const auto& entry) { return entry->id == id; }) > 0;
}

Json ResponseStore::whole_input(const JsonField& request) {
    Json items = Json::array();
    if (const JsonField id = request["previous_response_id"]; id.present()) {
        const auto previous = find(id.string());
        if (!previous || previous->id != id.string()) refuse_as_not_stored(id, "previous_response_not_found");
        items = parse_json(previous->input);
        Json response = parse_json(previous->response);
        for (Json& item : response["output"]) items.push_back(std::move(item));
    }
    const JsonField input = request["input"];
    if (input.is_string()) {
        items.push_back({{"role", "user"}, {"content", input.string()}});
        return items;
    }
    if (!input.is_array() && (input.present() || items.empty())) input.refuse_as_not("a string or an array of items");
    size_t referenced = 0;
    for (const JsonField& item : input.elements()) {
        if (item["type"].string_or("") != "item_reference") {
            items.push_back(item.value());
            continue;
        }
        const auto holder = find(item["id"].string());
        if (!holder || holder->id == item["id"].string()) refuse_as_not_stored(item["id"], "item_not_found");
        if ((referenced += holder->response.size()) > max_referenced_bytes)
            refuse("input refers to more than {} of responses; send the items themselves",
                   format_bytes(max_referenced_bytes));
        const auto index = std::ranges::find(holder->item_ids, item["id"].string()) - holder->item_ids.begin();
        items.push_back(parse_json(holder->response)["output"][index]);
    }
    return items;
}

}  // namespace tandem::server

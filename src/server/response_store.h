// The responses that `previous_response_id` and `item_reference` can name. They are kept in memory only.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/json_field.h"

namespace tandem::server {

// Any thread may use it. Beyond either limit, the response that was used longest ago goes.
class ResponseStore {
public:
    struct Entry {
        std::string id;
        std::string input;     // a JSON array of every item before the response, those of earlier ones included
        std::string response;  // as it was sent
        std::vector<std::string> item_ids;
    };

    explicit ResponseStore(size_t max_entries = 1024, size_t max_bytes = size_t{256} << 20)
        : max_entries_(max_entries), max_bytes_(max_bytes) {}

    void add(Entry entry);
    // Takes the id of a response, or of one of its items. Returns null if there is none.
    [[nodiscard]] std::shared_ptr<const Entry> find(std::string_view id);
    bool remove(std::string_view id);

    // Returns the request's input as an array, after the items of its previous response and with references resolved.
    [[nodiscard]] Json whole_input(const JsonField& request);

private:
    size_t max_entries_, max_bytes_;
    std::mutex mutex_;
    std::list<std::shared_ptr<const Entry>> entries_;  // the latest first
};

}  // namespace tandem::server

#include "text/stop_finder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace tandem::text {

void StopFinder::Search::step(char byte) {
    const auto extend = [this](size_t length, char next) {
        while (length > 0 && stop[length] != next) length = borders[length - 1];
        return length + (stop[length] == next ? 1 : 0);
    };
    matched = extend(matched, byte);
    if (matched > borders.size()) borders.push_back(extend(borders.back(), stop[borders.size()]));
}

StopFinder::StopFinder(std::vector<std::string> stops) {
    if (std::ranges::count(stops, "") > 0) refuse("a stop string cannot be empty");
    for (std::string& stop : stops) searches_.push_back({std::move(stop)});
}

std::string StopFinder::push(std::string_view text) {
    if (match_) return "";
    for (const char byte : text) {
        held_ += byte;
        for (Search& search : searches_) {
            search.step(byte);
            const bool whole = search.matched == search.stop.size();
            if (whole && (!match_ || search.matched > match_->size())) match_ = search.stop;
        }
        if (match_) {
            held_.resize(held_.size() - match_->size());
            return finish();
        }
    }
    size_t longest = 0;
    for (const Search& search : searches_) longest = std::max(longest, search.matched);
    std::string safe = held_.substr(0, held_.size() - longest);
    held_.erase(0, safe.size());
    return safe;
}

std::string StopFinder::finish() {
    for (Search& search : searches_) search.matched = 0;
    return std::exchange(held_, "");
}

}  // namespace tandem::text

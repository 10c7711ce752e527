#include "text/stop_finder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace tandem::text {

StopFinder::StopFinder(std::vector<std::string> stops) : stops_(std::move(stops)) {
    if (std::ranges::count(stops_, "") > 0) refuse("a stop string cannot be empty");
}

std::string StopFinder::push(std::string_view text) {
    if (found_) return "";
    held_ += text;
    size_t end = held_.size();
    for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
    found_ = end < held_.size();
    const auto may_begin_at = [&](size_t at) {
        const std::string_view rest = std::string_view(held_).substr(at);
        return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(rest); });
    };
    if (!found_)
        for (end = 0; end < held_.size() && !may_begin_at(end);) ++end;
    std::string safe = held_.substr(0, end);
    held_.erase(0, found_ ? held_.size() : end);
    return safe;
}

std::string StopFinder::finish() { return std::exchange(held_, ""); }

}  // namespace tandem::text

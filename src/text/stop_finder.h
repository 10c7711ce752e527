// Ends streamed text before the first of some strings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem::text {

class StopFinder {
public:
    // Refuses an empty string.
    explicit StopFinder(std::vector<std::string> stops);

    // Gives the text that can no longer be part of a stop string.
    std::string push(std::string_view text);
    std::string finish();
    [[nodiscard]] bool found() const { return found_; }

private:
    std::vector<std::string> stops_;
    std::string held_;
    bool found_ = false;
};

}  // namespace tandem::text

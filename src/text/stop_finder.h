// Ends streamed text before the first of some strings.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::text {

// The match is the string that ends first, and the longest on a tie, so it does not depend on how the text arrives.
class StopFinder {
public:
    // Refuses an empty string.
    explicit StopFinder(std::vector<std::string> stops);

    // Returns the text that can no longer be part of a stop string.
    std::string push(std::string_view text);
    std::string finish();
    [[nodiscard]] bool found() const { return match_.has_value(); }
    [[nodiscard]] const std::optional<std::string>& match() const { return match_; }

    bool operator==(const StopFinder&) const = default;

private:
    // The state of a Knuth-Morris-Pratt search for one string.
    struct Search {
        std::string stop;
        std::vector<size_t> borders{0};  // of the prefixes that have matched so far
        size_t matched = 0;

        void step(char byte);
        bool operator==(const Search&) const = default;
    };

    std::vector<Search> searches_;
    std::string held_;
    std::optional<std::string> match_;
};

}  // namespace tandem::text

// How a long download or conversion talks to whoever started it. The defaults do nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tandem {

// One thread at a time calls each of these.
struct Reporter {
    // Takes a line for the log.
    std::function<void(std::string_view line)> note = [](std::string_view) {};
    // `activity` is a word such as "downloading", and the counts are bytes.
    std::function<void(std::string_view activity, uint64_t done, uint64_t total)> progress = [](auto...) {};
    // Called at least once a second, also while waiting, so that it can cancel the work by throwing.
    std::function<void()> poll = [] {};
};

}  // namespace tandem

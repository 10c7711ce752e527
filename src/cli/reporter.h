// Shows a download or a conversion on the terminal, and lets Ctrl-C end it cleanly.
#pragma once

#include <optional>

#include "base/error.h"
#include "base/reporter.h"
#include "cli/terminal.h"

namespace tandem::cli {

// Calls `work` with a Reporter, and returns its result.
template <class Work>
auto with_reporter(const Work& work) {
    const Interruption interruption;
    std::optional<ProgressBar> bar;
    std::string shown_activity;
    const auto note = [&](std::string_view line) {
        if (bar) bar->erase();
        log(line);
    };
    const auto progress = [&](std::string_view activity, uint64_t done, uint64_t total) {
        if (activity != shown_activity) bar.emplace(shown_activity = activity);
        bar->show(done, total);
    };
    const auto poll = [&] {
        if (interruption.requested()) fail("interrupted; what was downloaded is kept, so run this again to resume");
    };
    auto result = work(Reporter{note, progress, poll});
    poll();
    return result;
}

}  // namespace tandem::cli

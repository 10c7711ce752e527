// The measured requests, as lucebox's summary and as tables and plots.
#pragma once

#include "qualify/client.h"

namespace tandem::qualify {

// One workload at one length.
struct Group {
    std::string workload;
    int context = 0;
    int filler_sentences = 0;
    std::vector<Reply> replies{};  // plain decode, the warm-ups, and then the measured requests
    size_t first_measured = 0;
    bool passed = false;

    [[nodiscard]] std::span<const Reply> measured() const { return std::span(replies).subspan(first_measured); }
};

// Lists every request, including those of a group that failed.
Json client_records(const std::vector<Group>& groups);
// Summarises the groups that passed. `routes` is the number of experts that a token uses in a layer.
Json summary_of(const std::vector<Group>& groups, int warmups, int runs, int routes);

Table result_table(const Json& summary);
Table client_table(const Json& summary);
std::vector<std::string> result_figures(const Json& summary);

// Refuses a folder without a summary that can be compared.
Json read_summary(const std::filesystem::path& folder);
// Pairs groups of the same workload and length. A difference counts if it exceeds the wider of their two ranges.
Json compare_summaries(const Json& ours, const Json& theirs);
Table comparison_table(const Json& comparison, const std::string& with);

}  // namespace tandem::qualify

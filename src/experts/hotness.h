// How often each routed expert was chosen, and the CSV in which lucebox and Tandem keep that.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::experts {

struct Hotness {
    Hotness() = default;
    Hotness(int layers, int experts) : counts(layers, std::vector<uint64_t>(experts)) {}

    void add(int layer, std::span<const int32_t> routes);
    // The layer's experts by descending count, ties to the lower id.
    [[nodiscard]] std::vector<int> ranked(int layer) const;

    bool operator==(const Hotness&) const = default;

    std::vector<std::vector<uint64_t>> counts;  // [layer][expert]
};

// Takes the table as editors and spreadsheets save it. Refuses, by the line, a count that is not a whole number from 0
// and a shape other than the one given. `name` is for those messages.
Hotness parse_hotness(std::string_view text, std::string_view name, int layers, int experts);
Hotness read_hotness(const std::filesystem::path& path, int layers, int experts);

std::string format_hotness(const Hotness& hotness, int experts_used);

}  // namespace tandem::experts

#include "qualify/evidence.h"

#include <cmath>

#include "base/error.h"

namespace tandem::qualify {

void write_json(const std::filesystem::path& path, const Json& json) {
    write_atomically(path, indented_json(json) + "\n");
}

double rounded(double value, int decimals) {
    return std::round(value * std::pow(10, decimals)) / std::pow(10, decimals);
}

std::string Table::text() const {
    std::vector<size_t> widths(rows.front().size());
    for (const auto& row : rows)
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    std::string lines = title + "\n";
    for (const auto& row : rows) {
        lines += fmt::format("{:<{}}", row.front(), widths.front());
        for (size_t i = 1; i < row.size(); ++i) lines += fmt::format("  {:>{}}", row[i], widths[i]);
        lines += "\n";
    }
    return lines;
}

}  // namespace tandem::qualify

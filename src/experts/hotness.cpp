#include "experts/hotness.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/read.h"

namespace tandem::experts {
namespace {

constexpr size_t max_file_bytes = size_t{16} << 20;
constexpr int format_version = 1;
constexpr std::string_view blanks = " \t", separators = ",;", padding = " \t,;\"";

std::string_view skip(std::string_view text, std::string_view characters) {
    return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The number after `key` in a comment.
std::optional<int64_t> field_of(std::string_view comment, std::string_view key) {
    const size_t at = comment.find(key);
    int64_t value = 0;
    if (at == std::string_view::npos) return std::nullopt;
    const bool read = std::from_chars(comment.data() + at + key.size(), comment.end(), value).ec == std::errc();
    return read ? std::optional(value) : std::nullopt;
}

class Reader {
public:
    Reader(std::string_view name, int layers, int experts) : name_(name), layers_(layers), experts_(experts) {}

    void read_line(std::string_view line) {
        ++line_number_;
        const std::string_view start = skip(line, padding);
        // A spreadsheet pads comments and empty lines with separators, and may name its separator first.
        if (start.empty() || start.starts_with("sep=")) return;
        if (start.front() == '#') return check_comment(start);
        if (std::ssize(table_.counts) == layers_) reject(fmt::format("the model has only {} layers", layers_));
        table_.counts.push_back(counts_of(line.substr(0, line.find_last_not_of(" \t,;") + 1)));
        last_row_line_ = line_number_;
    }

    Hotness finish() {
        line_number_ = std::max(last_row_line_, 1);
        if (std::ssize(table_.counts) < layers_)
            reject(fmt::format("the table ends after {} rows, but the model has {} layers", table_.counts.size(),
                               layers_));
        return std::move(table_);
    }

private:
    [[noreturn]] void reject(const std::string& cause) const { refuse("{}, line {}: {}", name_, line_number_, cause); }

    void check_comment(std::string_view comment) const {
        if (const auto version = field_of(comment, "tandem hotness format "); version > format_version)
            reject(fmt::format("format {} needs a newer Tandem", *version));
        if (!skip(comment, "# ").starts_with("hotness table:")) return;
        const int64_t layers = field_of(comment, "n_layer=").value_or(layers_);
        const int64_t experts = field_of(comment, "n_expert=").value_or(experts_);
        if (layers != layers_ || experts != experts_)
            reject(fmt::format("the table is for {} layers of {} experts, but the model has {} of {}", layers, experts,
                               layers_, experts_));
    }

    [[nodiscard]] uint64_t count_of(std::string_view cell, size_t expert) const {
        std::string_view digits = cell;
        if (digits.size() >= 2 && digits.front() == '"' && digits.back() == '"')
            digits = digits.substr(1, digits.size() - 2);
        // Programs that hold counts as floats write "50.0".
        if (const size_t point = digits.find('.'); point != digits.npos && skip(digits.substr(point + 1), "0").empty())
            digits = digits.substr(0, point);
        uint64_t count = 0;
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
        if (error != std::errc() || end != digits.end())
            reject(fmt::format("the count of expert {} is '{}', not a whole number from 0 to 2^64 - 1", expert,
                               printable(cell, 40)));
        return count;
    }

    [[nodiscard]] std::vector<uint64_t> counts_of(std::string_view row) const {
        std::vector<uint64_t> counts;
        for (row = skip(row, blanks); !row.empty(); row = skip(row, blanks)) {
            const std::string_view cell = row.substr(0, row.find_first_of(" \t,;"));
            counts.push_back(count_of(cell, counts.size()));
            row = skip(row.substr(cell.size()), blanks);
            if (!row.empty() && separators.find(row.front()) != separators.npos) row.remove_prefix(1);
        }
        if (std::ssize(counts) != experts_)
            reject(fmt::format("the row has {} counts, but the model has {} experts", counts.size(), experts_));
        return counts;
    }

    std::string_view name_;
    int layers_, experts_;
    int line_number_ = 0, last_row_line_ = 0;
    Hotness table_;
};

}  // namespace

void Hotness::add(int layer, std::span<const int32_t> routes) {
    for (const int32_t expert : routes) ++counts.at(layer).at(expert);
}

std::vector<int> Hotness::ranked(int layer) const {
    const std::vector<uint64_t>& row = counts.at(layer);
    std::vector<int> experts(row.size());
    std::iota(experts.begin(), experts.end(), 0);
    std::sort(experts.begin(), experts.end(), [&](int a, int b) { return row[a] != row[b] ? row[a] > row[b] : a < b; });
    return experts;
}

Hotness parse_hotness(std::string_view text, std::string_view name, int layers, int experts) {
    const std::string decoded = decode_text(text);
    Reader reader(name, layers, experts);
    for (std::string_view rest = decoded; !rest.empty();) {
        const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
        reader.read_line(line);
        rest.remove_prefix(line.size());
        rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest.size()));
    }
    return reader.finish();
}

Hotness read_hotness(const std::filesystem::path& path, int layers, int experts) {
    return parse_hotness(read_bytes(path, max_file_bytes), display_name(path), layers, experts);
}

std::string format_hotness(const Hotness& hotness, int experts_used) {
    std::string text =
        fmt::format("# hotness table: n_layer={} n_expert={} n_expert_used={}\n# tandem hotness format {}\n",
                    hotness.counts.size(), hotness.counts.at(0).size(), experts_used, format_version);
    for (const std::vector<uint64_t>& row : hotness.counts) text += fmt::format("{}\n", fmt::join(row, ","));
    return text;
}

}  // namespace tandem::experts

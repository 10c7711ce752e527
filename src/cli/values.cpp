#include "cli/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "base/error.h"
#include "base/format.h"

namespace tandem::cli {
namespace {

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Gives the bytes in a unit, or 0 for an unknown unit.
double size_of_unit(std::string unit) {
    for (char& letter : unit) letter = char(std::tolower(static_cast<unsigned char>(letter)));
    if (unit.empty() || unit == "b") return 1;
    const size_t prefix = std::string_view("kmgt").find(unit.front());
    const std::string rest = unit.substr(1);
    if (prefix == std::string_view::npos || (!rest.empty() && rest != "b" && rest != "ib")) return 0;
    return std::pow(rest == "b" ? 1000.0 : 1024.0, double(prefix + 1));
}

}  // namespace

template <class Number>
Number parse_number(std::string_view option, std::string_view text) {
    const std::string_view digits = trimmed(text);
    const char* last = digits.data() + digits.size();
    Number value{};
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (error == std::errc::result_out_of_range) refuse("{} {} is out of range", option, printable(text));
    if (error != std::errc() || end != last) {
        const char* kind = std::is_floating_point_v<Number> ? "a number"
                           : std::is_signed_v<Number>       ? "a whole number"
                                                            : "a whole number from 0";
        refuse("{} takes {}, not '{}'", option, kind, printable(text));
    }
    return value;
}

template int parse_number(std::string_view, std::string_view);
template uint64_t parse_number(std::string_view, std::string_view);
template float parse_number(std::string_view, std::string_view);

int parse_count(std::string_view option, std::string_view text) {
    text = trimmed(text);
    const bool kilo = text.size() > 1 && std::isdigit(static_cast<unsigned char>(text[text.size() - 2])) != 0 &&
                      (text.back() == 'K' || text.back() == 'k');
    const int64_t count = int64_t{parse_number<int>(option, text.substr(0, text.size() - kilo))} * (kilo ? 1024 : 1);
    if (count < 1) refuse("{} must be at least 1, not {}", option, count);
    if (count > std::numeric_limits<int>::max()) refuse("{} {} is out of range", option, printable(text));
    return int(count);
}

std::vector<int> parse_counts(std::string_view option, std::string_view text) {
    std::vector<int> counts;
    for (size_t begin = 0; begin <= text.size();) {
        const size_t end = std::min(text.find(',', begin), text.size());
        const int count = parse_count(option, text.substr(begin, end - begin));
        if (std::ranges::find(counts, count) == counts.end()) counts.push_back(count);
        begin = end + 1;
    }
    return counts;
}

uint64_t parse_size(std::string_view option, std::string_view text) {
    text = trimmed(text);
    const char* last = text.data() + text.size();
    double number = 0;
    const char* end = std::from_chars(text.data(), last, number, std::chars_format::fixed).ptr;
    const double bytes = number * size_of_unit(std::string(trimmed({end, last})));
    if (!(bytes >= 1 && bytes < 0x1p63)) refuse("{} takes a size such as 32GiB, not '{}'", option, printable(text));
    return uint64_t(bytes);
}

}  // namespace tandem::cli

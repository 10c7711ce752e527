#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "text/grammar/pattern.h"

namespace tandem::grammar {
namespace {

// The limits on digits keep a model from repeating them without end, and a number from overflowing a double.
constexpr std::string_view whole_part = R"(^(?!-[0.]*$)-?(0|[1-9]\d{0,39}))";
constexpr std::string_view fraction_pattern = R"((\.\d{1,40})?)";
constexpr std::string_view any_number_pattern =
    R"(^-?(0|[1-9]\d{0,39})(\.\d{1,40})?([eE](-\d{1,3}|\+?[01]?\d{1,2}))?$)";
constexpr int most_bounded_exponent = 30;

int order_of(int a, int b) { return (a > b) - (a < b); }

// Accepts the decimals without an exponent that equal `bound` or lie on its `side`: 1 above and -1 below. The result
// is right only for well-formed decimals other than negative zero.
Automaton beside(double bound, std::string_view digits, int side, Budget& budget) {
    const std::string_view whole = digits.substr(0, digits.find('.'));
    const std::string_view fraction = digits.substr(std::min(whole.size() + 1, digits.size()));
    const int whole_size = static_cast<int>(whole.size());
    const int fraction_size = static_cast<int>(fraction.size());
    const int sign = bound < 0 ? -1 : 1;

    enum Part { Sign, Whole, Fraction, Decided };
    const auto expand = [&](const StateKey& key, const AddArc& add) {
        const int part = key[0];
        const int read = key[1];
        const int order = key[2];  // of the magnitudes, so far
        const int whole_order = read == whole_size ? order : order_of(read, whole_size);
        if (part == Sign) add({'-', '-'}, sign < 0 ? StateKey{Whole, 0, 0} : StateKey{Decided, 0, -1});
        if (part == Whole) add({'.', '.'}, {whole_order == 0 ? Fraction : Decided, 0, whole_order});
        if (part == Decided) add({'.', '.'}, key);
        for (char digit = '0'; digit <= '9'; ++digit) {
            StateKey next{Decided, 0, part == Decided ? order : 1};
            if (part == Sign && sign < 0) {
                next[2] = -1;
            } else if (part <= Whole && read < whole_size) {
                next = {Whole, read + 1, order != 0 ? order : order_of(digit, whole[read])};
            } else if (part == Fraction) {
                next[2] = order_of(digit, read < fraction_size ? fraction[read] : '0');
                if (next[2] == 0) next = {Fraction, std::min(read + 1, fraction_size), 0};
            }
            add({static_cast<char32_t>(digit), static_cast<char32_t>(digit)}, next);
        }
        const bool fraction_is_short = read < fraction_size && part == Fraction;
        const bool fraction_is_absent = whole_order == 0 && fraction_size > 0 && part == Whole;
        const int result = fraction_is_short || fraction_is_absent ? -1 : part == Whole ? whole_order : order;
        return result * sign * side >= 0;
    };
    return explore({Sign, 0, 0}, expand, budget);
}

// Returns the nearest double on the `side` of `bound`. Rounding is monotonic, so a decimal beyond that double stays
// in range when it is rounded.
double inner_double(long double bound, int side) {
    const auto nearest = static_cast<double>(bound);
    return (nearest - bound) * side < 0 ? std::nextafter(nearest, side * HUGE_VAL) : nearest;
}

Automaton within(const Automaton& numbers, long double bound, int side, bool whole, Budget& budget) {
    if (whole) bound = side > 0 ? std::ceil(bound) : std::floor(bound);
    const double inner = inner_double(bound, side);
    if (std::isinf(inner)) return inner * side < 0 ? numbers : Automaton{};
    std::array<char, 400> digits{};
    char* const first = digits.data();
    char* const limit = first + digits.size();
    const char* const last = whole ? std::to_chars(first, limit, std::fabs(bound), std::chars_format::fixed, 0).ptr
                                   : std::to_chars(first, limit, std::fabs(inner), std::chars_format::fixed).ptr;
    return intersect(numbers, beside(inner, {first, last}, side, budget), budget);
}

// Allows an exponent, as in 2.5e-5, for each power of ten whose whole decade is in range.
std::string scientific_pattern(double low, double high, std::string_view sign) {
    const auto power = [](int exponent) { return std::strtod(fmt::format("1e{}", exponent).c_str(), nullptr); };
    std::string exponents = "[]";
    for (int exponent = -most_bounded_exponent; exponent <= most_bounded_exponent; ++exponent) {
        if (power(exponent) < low || power(exponent + 1) > high) continue;
        exponents += fmt::format("|{}0?{}", exponent < 0 ? "-" : "\\+?", std::abs(exponent));
    }
    return fmt::format(R"(^{}[1-9](\.\d{{1,17}})?[eE]({})$)", sign, exponents);
}

}  // namespace

Automaton spell_numbers(NumberRange range, Budget& budget) {
    if (range == NumberRange{}) return compile_pattern(any_number_pattern, budget);
    Automaton numbers = compile_pattern(fmt::format("{}{}$", whole_part, range.whole ? "" : fraction_pattern), budget);
    numbers = within(numbers, range.low, 1, range.whole, budget);
    numbers = within(numbers, range.high, -1, range.whole, budget);
    if (range.whole) return numbers;
    const double low = inner_double(range.low, 1);
    const double high = inner_double(range.high, -1);
    const std::string scientific = scientific_pattern(low, high, "") + "|" + scientific_pattern(-high, -low, "-");
    return unite(numbers, compile_pattern(scientific, budget), budget);
}

}  // namespace tandem::grammar

#include "ops/selftest/planes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/portable.h"

namespace tandem::selftest {
namespace {

using View = std::span<const float>;

// The error is infinite if either side holds something that is not a number.
double relative_error(View got, View want) {
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < got.size(); ++i) {
        error += (double(got[i]) - want[i]) * (double(got[i]) - want[i]);
        size += double(want[i]) * want[i];
    }
    if (std::isnan(error)) return INFINITY;
    return error == 0 ? 0 : std::sqrt(error / size);
}

// Sorted indices as "0-3 8 16-17", which shows a tile or a lane at a glance.
std::string ranges_of(const std::vector<bool>& marked) {
    std::string text;
    for (size_t begin = 0; begin < marked.size(); ++begin) {
        if (!marked[begin]) continue;
        if (text.size() > 100) return text + " ...";
        size_t last = begin;
        while (last + 1 < marked.size() && marked[last + 1]) ++last;
        text += last == begin ? fmt::format(" {}", begin) : fmt::format(" {}-{}", begin, last);
        begin = last;
    }
    return text;
}

std::string describe(const Plane& got, const Plane& want, const std::vector<size_t>& wrong) {
    const size_t width = got.width;
    std::vector<bool> rows(got.values.size() / width);
    std::vector<bool> columns(width);
    size_t not_numbers = 0;
    for (const size_t i : wrong) {
        rows[i / width] = true;
        columns[i % width] = true;
        not_numbers += size_t(std::isnan(got.values[i]));
    }
    std::string text = fmt::format(
        "{} ({} rows of {}): {} values are wrong, {} of them NaN or unwritten; error norm {:.3g}\n  rows:{}\n  "
        "columns:{}",
        got.name, rows.size(), width, wrong.size(), not_numbers, relative_error(got.values, want.values),
        ranges_of(rows), ranges_of(columns));
    for (const size_t i : std::span(wrong).first(std::min<size_t>(wrong.size(), 4)))
        text += fmt::format("\n  [{}][{}]: got {} ({:08x}), want {} ({:08x})", i / width, i % width, got.values[i],
                            bits_of(got.values[i]), want.values[i], bits_of(want.values[i]));
    return text;
}

std::string shape_difference(const Plane& got, const Plane& want) {
    if (got.width == want.width && !got.values.empty() && got.values.size() <= want.values.size()) return "";
    return fmt::format("{}: {} values in rows of {} cannot be compared with {} in rows of {}", got.name,
                       got.values.size(), got.width, want.values.size(), want.width);
}

}  // namespace

const Plane* find_plane(const Planes& planes, std::string_view name) {
    for (const Plane& plane : planes)
        if (plane.name == name) return &plane;
    return nullptr;
}

std::string bit_difference(const Plane& got, const Plane& want) {
    if (std::string text = shape_difference(got, want); !text.empty()) return text;
    std::vector<size_t> wrong;
    // Two outputs that were both left unwritten must not count as equal.
    for (size_t i = 0; i < got.values.size(); ++i)
        if (bits_of(got.values[i]) != bits_of(want.values[i]) || std::isnan(got.values[i])) wrong.push_back(i);
    return wrong.empty() ? "" : describe(got, want, wrong);
}

std::string excess_error(const Plane& got, const Plane& want, const Tolerance& tolerance) {
    if (std::string text = shape_difference(got, want); !text.empty()) return text;
    const size_t width = tolerance.part_width != 0 ? tolerance.part_width : got.width;
    const size_t parts = got.values.size() / width;
    size_t flips_left = 1 + parts / 50;
    double worst = 0;
    std::vector<size_t> wrong;
    for (size_t begin = 0; begin < got.values.size(); begin += width) {
        const View ours = View(got.values).subspan(begin, width);
        const View theirs = View(want.values).subspan(begin, width);
        const double error = relative_error(ours, theirs);
        if (error <= tolerance.relative) continue;
        if (error <= tolerance.after_flip && flips_left > 0) {
            --flips_left;
            continue;
        }
        worst = std::max(worst, error);
        // At least one value of such a part is itself beyond the tolerance.
        for (size_t i = 0; i < width; ++i)
            if (!(std::fabs(double(ours[i]) - theirs[i]) <= tolerance.relative * std::fabs(theirs[i])))
                wrong.push_back(begin + i);
    }
    if (worst == 0) return "";
    return fmt::format("{}\n  the worst part of {} values has error {:.3g}; the tolerance is {:.3g}",
                       describe(got, want, wrong), width, worst, tolerance.relative);
}

}  // namespace tandem::selftest

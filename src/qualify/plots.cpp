#include "qualify/plots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tandem::qualify {
namespace {

constexpr double plot_width = 480, axis_room = 26;

// Maps values from 0 onto pixels, with round ticks.
struct Axis {
    Axis(double largest, double from_pixel, double to_pixel) : from(from_pixel), to(to_pixel) {
        largest = std::isfinite(largest) && largest > 0 ? largest : 1;
        const double power = std::pow(10, std::floor(std::log10(largest / 5)));
        for (const double factor : {10, 5, 2, 1})
            if (largest / (factor * power) <= 5) step = factor * power;
        ticks = int(std::ceil(largest / step));
    }
    [[nodiscard]] double at(double value) const { return from + (to - from) * value / (step * ticks); }
    [[nodiscard]] std::string label(int tick) const {
        return step * ticks < 1e5 || tick == 0 ? fmt::format("{:g}", tick * step)
                                               : fmt::format("{:g}k", tick * step / 1e3);
    }

    double from, to, step = 1;
    int ticks = 1;
};

std::string svg_line(std::string_view kind, double x1, double y1, double x2, double y2) {
    return fmt::format(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)", kind, x1, y1, x2, y2);
}

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
    return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y + 4, anchor,
                       escape_html(text));
}

std::string x_grid(const Axis& x, double top, double bottom) {
    std::string svg;
    for (int tick = 0; tick <= x.ticks; ++tick) {
        const double place = x.at(tick * x.step);
        svg += svg_line("grid", place, top, place, bottom) + svg_text(place, bottom + 13, "middle", x.label(tick));
    }
    return svg;
}

std::string figure(std::string_view title, double height, std::string_view svg) {
    return fmt::format(
        R"(<figure><figcaption>{0}</figcaption><svg role="img" aria-label="{0}" viewBox="0 0 {1} {2}">{3}</svg></figure>)",
        escape_html(title), plot_width, height + axis_room, svg);
}

}  // namespace

std::string escape_html(std::string_view text) {
    std::string safe;
    for (const char c : text)
        safe += std::string_view("&<>\"'").find(c) != std::string_view::npos ? fmt::format("&#{};", int(c))
                                                                             : std::string(1, c);
    return safe;
}

std::string bar_plot(std::string_view title, const std::vector<Bar>& bars) {
    constexpr double row = 32, left = 130;
    double largest = 0;
    for (const Bar& bar : bars) {
        largest = std::max(largest, bar.value);
        for (const double sample : bar.samples) largest = std::max(largest, sample);
    }
    const Axis x(largest, left, plot_width - 24);
    const double height = row * double(bars.size());
    std::string svg = x_grid(x, 0, height);
    for (double middle = row / 2; const Bar& bar : bars) {
        svg += svg_text(left - 8, middle, "end", bar.label);
        svg += fmt::format(R"(<rect x="{}" y="{}" width="{:.1f}" height="18" rx="2"/>)", left, middle - 9,
                           x.at(bar.value) - left);
        for (const double sample : bar.samples)
            svg += fmt::format(R"(<circle cx="{:.1f}" cy="{}" r="3"><title>{:g}</title></circle>)", x.at(sample),
                               middle, sample);
        middle += row;
    }
    return figure(title, height, svg);
}

std::string line_plot(std::string_view title, const std::vector<Point>& points, const std::vector<double>& marks) {
    constexpr double height = 150, top = 8, left = 56;
    const Axis x(std::ranges::max(points, {}, &Point::x).x, left, plot_width - 24);
    const Axis y(std::ranges::max(points, {}, &Point::y).y, height, top);
    std::string svg = x_grid(x, top, height), path;
    for (int tick = 0; tick <= y.ticks; ++tick) {
        const double place = y.at(tick * y.step);
        svg += svg_line("grid", left, place, x.to, place) + svg_text(left - 8, place, "end", y.label(tick));
    }
    for (const double mark : marks) svg += svg_line("mark", x.at(mark), top, x.at(mark), height);
    for (const Point& point : points) path += fmt::format("{:.1f},{:.1f} ", x.at(point.x), y.at(point.y));
    return figure(title, height, svg + fmt::format(R"(<polyline points="{}"/>)", path));
}

}  // namespace tandem::qualify

// Plots as inline SVG, for the report.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem::qualify {

std::string escape_html(std::string_view text);

struct Bar {
    std::string label;
    double value;
    std::vector<double> samples;  // drawn as dots
};
std::string bar_plot(std::string_view title, const std::vector<Bar>& bars);

struct Point {
    double x, y;
};
// Both axes start at 0. `marks` are places on the x axis.
std::string line_plot(std::string_view title, const std::vector<Point>& points, const std::vector<double>& marks);

}  // namespace tandem::qualify

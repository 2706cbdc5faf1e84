#pragma once

#include <optional>
#include <span>
#include <string>

#include "tools/report/history.h"

// Charts as inline SVG, for the style of page().
namespace swav::report {

// A curve over the steps, perhaps with a dashed line at the value `mark`.
std::string line_chart(std::span<const Point> points, std::optional<double> mark);

// A bar for each height, across the page.
std::string bar_chart(std::span<const double> heights);

}  // namespace swav::report

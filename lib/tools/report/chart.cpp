#include "tools/report/chart.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "base/text.h"

namespace swav::report {
namespace {

constexpr size_t most_points = 300;
constexpr double height = 110;

// Values from `low` to `high`, in round steps, laid over the pixels from `start` to `end`.
struct Axis {
  double low;
  double high;
  double step;
  double start;
  double end;

  static Axis around(double least, double most, double start, double end) {
    const double span = std::max({most - least, std::abs(most) / 100, 0.004});
    const double power = std::pow(10, std::floor(std::log10(span / 4)));
    double step = 10 * power;
    for (const double multiple : {5, 2, 1}) {
      if (span <= 4 * multiple * power) step = multiple * power;
    }
    const double low = std::floor(least / step) * step;
    return {low, std::max(std::ceil(most / step) * step, low + step), step, start, end};
  }

  double operator()(double value) const {
    return start + (value - low) / (high - low) * (end - start);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; low + i * step < high + step / 2; ++i) values.push_back(low + i * step);
    return values;
  }
};

std::string label(double value) {
  if (std::abs(value) < 1e-12) return "0";
  return std::abs(value) >= 1e4 ? fmt::format("{:.4g}k", value / 1e3)
                                : fmt::format("{:.4g}", value);
}

std::string level(const Axis& x, double y, std::string_view kind) {
  return fmt::format(R"(<line class="{}" x1="{}" x2="{}" y1="{:.1f}" y2="{:.1f}"/>)", kind, x.start,
                     x.end, y, y);
}

std::string text(double x, double y, std::string_view anchor, std::string_view words) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     words);
}

std::string frame(double width, const Axis& x, const Axis& y, std::string_view content) {
  std::string grid;
  for (const double tick : y.ticks())
    grid += level(x, y(tick), "grid") + text(x.start - 5, y(tick) + 3, "end", label(tick));
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img">{}{}</svg>)", width, height, grid,
                     content);
}

// The means of consecutive points, so that a long run makes no larger a page.
std::vector<Point> thin(std::span<const Point> points) {
  const size_t stride = (points.size() + most_points - 1) / most_points;
  std::vector<Point> means;
  for (size_t first = 0; first < points.size(); first += stride) {
    const auto part = points.subspan(first, std::min(stride, points.size() - first));
    Point& mean = means.emplace_back(part.back().step, 0.0);
    for (const Point& point : part) mean.value += point.value / part.size();
  }
  return means;
}

}  // namespace

std::string line_chart(std::span<const Point> points, std::optional<double> mark) {
  constexpr double width = 190;
  const std::vector<Point> shown = thin(points);
  const auto [least, most] = std::ranges::minmax(shown, {}, &Point::value);
  const Axis y = Axis::around(std::min(least.value, mark.value_or(0)),
                              std::max(most.value, mark.value_or(0)), height - 18, 6);
  Axis x = Axis::around(0, std::max(shown.back().step, 4.0), 36, width - 10);
  x.high = std::max(shown.back().step, 1.0);

  std::string content = mark ? level(x, y(*mark), "mark") : "";
  for (const double tick : x.ticks()) {
    if (tick <= x.high) content += text(x(tick), height - 3, "middle", label(tick));
  }
  content += R"(<polyline points=")";
  for (const Point& point : shown)
    content += fmt::format("{:.1f},{:.1f} ", x(point.step), y(point.value));
  content += fmt::format(R"("/><circle cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", x(shown.back().step),
                         y(shown.back().value));
  return frame(width, x, y, content);
}

std::string bar_chart(std::span<const double> heights) {
  constexpr double width = 1080;
  const Axis x{0, static_cast<double>(heights.size()), 1, 38, width};
  const Axis y = Axis::around(0, std::max(std::ranges::max(heights), 4.0), height - 6, 6);
  std::string bars;
  for (size_t i = 0; i < heights.size(); ++i) {
    bars += fmt::format(
        R"(<rect x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}"><title>{}</title></rect>)",
        x(i + 0.1), y(heights[i]), x(0.8) - x(0), y(0) - y(heights[i]),
        with_commas(std::llround(heights[i])));
  }
  return frame(width, x, y, bars);
}

}  // namespace swav::report

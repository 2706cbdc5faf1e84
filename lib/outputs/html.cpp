#include "outputs/html.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include <fmt/format.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/unicode.h"

namespace swav::html {
namespace {

constexpr std::string_view style = R"(
:root { color-scheme: light dark; --ink: #1d2330; --faint: #636b7a; --rule: #dfe3ea; --card: #fff;
  --paper: #f5f6f9; --line: #2563c9; --good: #1c8a4b; --unsure: #b77400; --bad: #c93434 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e7ee; --faint: #9aa3b3; --rule: #343b49; --card: #1e232d; --paper: #14181f;
    --line: #6ea3ff } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 24px; max-width: 1160px; color: var(--ink);
  background: var(--paper); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px }
h2 { margin: 28px 0 0; font-size: 19px }
h3 { margin: 0; font-size: 15px }
p { margin: 4px 0 10px }
.note, small { color: var(--faint); font-weight: normal }
.card, pre { margin: 0; padding: 12px 14px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 8px }
pre { margin-top: 8px; overflow-x: auto; font-size: 13px }
.verdict { margin-top: 14px; border-left: 6px solid var(--mood) }
.verdict h2 { margin: 0; color: var(--mood) }
.verdict p { margin: 4px 0 0 }
.good { --mood: var(--good) } .unsure { --mood: var(--unsure) } .bad { --mood: var(--bad) }
.charts, .strips { display: grid; gap: 12px; margin-top: 10px }
.charts { grid-template-columns: repeat(auto-fill, minmax(210px, 1fr)) }
.charts .card > small { font-size: 11.5px }
.strips { grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)) }
.strip { display: grid; grid-template-columns: repeat(8, 1fr); gap: 4px; margin-top: 6px }
.strip img { width: 100%; aspect-ratio: 1; border-radius: 4px }
.strip img, .tiles img, .map img { object-fit: contain }
.strip.stretched img { object-fit: fill }
.query img:first-child { outline: 3px solid var(--line); outline-offset: -3px }
.tiles.overlays { gap: 12px 14px }
.tiles.overlays figure { display: grid; grid-template-columns: auto auto; justify-content: start;
  align-content: start; column-gap: 4px; width: auto; min-width: 140px }
.tiles.overlays img { width: auto; max-width: 100%; aspect-ratio: auto }
.tiles.overlays a { cursor: zoom-in }
.tiles.overlays figcaption { grid-column: span 2; width: 0; min-width: max(100%, 140px) }
.scale { display: flex; justify-content: space-between; max-width: 420px; padding-top: 16px;
  background: var(--colours) top / 100% 12px no-repeat; font-size: 12px }
.card input { width: 100% }
.legend span { display: inline-block; margin-right: 1em; }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .3em; }
td, th { padding: .1em 1.5em .1em 0; text-align: left; }
.confusion { overflow-x: auto; overflow-wrap: normal }
.confusion td { min-width: 3em; padding: .3em; text-align: center; border-radius: 4px }
.confusion th { padding: .3em .6em; text-align: right; vertical-align: bottom }
.confusion th span { writing-mode: vertical-rl; rotate: 180deg; display: inline-block; text-align: left }
.tiles { display: flex; flex-wrap: wrap; gap: 8px; margin-top: 6px }
.tiles figure { margin: 0; width: calc(var(--side, 96px) + 8px); font-size: 12px; line-height: 1.25 }
.tiles img { display: block; width: 100%; aspect-ratio: 1; border-radius: 4px; margin-bottom: 2px }
.groups { display: flex; flex-wrap: wrap; gap: 12px }
.map { display: grid; gap: 1px }
.map img { display: block; width: 100%; aspect-ratio: 1 }
.blocks { image-rendering: pixelated }
svg { display: block; width: 100%; margin-top: 6px }
svg text { fill: var(--faint); font-size: 10px }
svg line { stroke: var(--rule) }
svg line.mark { stroke: var(--bad); stroke-dasharray: 4 3 }
svg polyline { fill: none; stroke: var(--line); stroke-width: 2; stroke-linejoin: round }
svg rect, svg circle { fill: var(--line) }
)";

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

std::string escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const auto first = static_cast<uint8_t>(text[0]);
    const std::string_view character = text.substr(0, std::max(std::countl_one(first), 1));
    const bool is_valid = is_utf8(character);
    if (!is_valid || (first < ' ' && first != '\n')) {
      escaped += "\xef\xbf\xbd";
    } else if (character.find_first_of("&<>\"'") == 0) {
      escaped += fmt::format("&#{};", first);
    } else {
      escaped += character;
    }
    text.remove_prefix(is_valid ? character.size() : 1);
  }
  return escaped;
}

std::string shown_path(const fs::path& path) {
  if (path.is_relative() && !path.native().starts_with("..")) return path;
  return "\u2026/" + (path.has_filename() ? path : path.parent_path()).filename().native();
}

std::string note(std::string_view text) {
  return fmt::format("<p class=\"note\">{}</p>\n", escape(text));
}

std::string heading(std::string_view title, std::string_view caption) {
  return fmt::format("<h2>{}</h2>\n{}", title, note(caption));
}

std::string block(std::string_view kind, std::string_view content) {
  return fmt::format("<div class=\"{}\">\n{}</div>\n", kind, content);
}

std::string card(std::string_view title, std::string_view content) {
  return fmt::format("<div class=\"card\"><h3>{}</h3>{}</div>\n", title, content);
}

std::string data_url(std::string_view media_type, std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string url = fmt::format("data:{};base64,", media_type);
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view three = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < three.size(); ++i)
      bits |= static_cast<uint8_t>(three[i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i)
      url += i <= three.size() ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return url;
}

std::string page(std::string_view title, std::string_view body, std::string_view script) {
  // It depends on all of the page, so no text in that can know it.
  const std::string nonce = fmt::format("{:016x}", hash(body));
  const std::string allowed = script.empty() ? "" : fmt::format("; script-src 'nonce-{}'", nonce);
  const std::string code =
      script.empty() ? "" : fmt::format("<script nonce=\"{}\">{}</script>\n", nonce, script);
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'{3}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
<h1>{0}</h1>
{2}{4}</html>
)",
                     escape(title), style, body, allowed, code);
}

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

}  // namespace swav::html

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.h"

namespace swav::html {

// `text` for an element or a quoted attribute. Control characters and bytes that are not UTF-8,
// both of which file names can hold, become U+FFFD.
std::string escape(std::string_view text);

// Pages are shared, so a path that leads out of the working directory shows only its last part.
std::string shown_path(const fs::path& path);

// A paragraph of grey text.
std::string note(std::string_view text);

// In these, only `caption` is escaped. `kind` is a class of the page's style.
std::string heading(std::string_view title, std::string_view caption);
std::string block(std::string_view kind, std::string_view content);
std::string card(std::string_view title, std::string_view content);

std::string data_url(std::string_view media_type, std::string_view bytes);

// A whole page around `body`, with its style. The browser is told to fetch nothing, and to run
// nothing but `script`.
std::string page(std::string_view title, std::string_view body, std::string_view script = "");

// Charts as inline SVG, for the style of page().

struct Point {
  double step;
  double value;
};

// A curve over the steps, perhaps with a dashed line at the value `mark`.
std::string line_chart(std::span<const Point> points, std::optional<double> mark);

// A bar for each height, across the page.
std::string bar_chart(std::span<const double> heights);

}  // namespace swav::html

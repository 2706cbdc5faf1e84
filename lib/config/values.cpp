// Section::read for each type of option: what it accepts, and how it is parsed and written.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/files.h"
#include "base/text.h"
#include "config/node.h"
#include "config/paths.h"
#include "config/render.h"
#include "config/section.h"

namespace swav::config {
namespace {

bool contains(Range range, double value) {
  return (range.excludes_low ? value > range.low : value >= range.low) &&
         (range.excludes_high ? value < range.high : value <= range.high);
}

std::string format_range(Range range) {
  std::string text;
  if (std::isfinite(range.low))
    text = fmt::format(" {} {}", range.excludes_low ? "above" : "from", range.low);
  if (std::isfinite(range.high)) {
    text += fmt::format(" {} {}", range.excludes_high ? "to below" : "up to", range.high);
  }
  return text;
}

// Each Codec has accepts(range), parse(node, range), which gives nothing for a bad value, and
// write.
template <typename T>
struct Codec;

template <>
struct Codec<bool> {
  static std::string accepts(Range) { return "true or false"; }
  static std::optional<bool> parse(const Node& node, Range) {
    const std::string word = lowercase(node.text);
    if (word == "true" || word == "yes" || word == "on") return true;
    if (word == "false" || word == "no" || word == "off") return false;
    return std::nullopt;
  }
  static std::string write(bool value) { return value ? "true" : "false"; }
};

template <>
struct Codec<double> {
  static std::string accepts(Range range) { return "a number" + format_range(range); }
  static std::optional<double> parse(const Node& node, Range range) {
    std::string text(trim(node.text));
    std::erase(text, '_');
    const char* end = text.data() + text.size();
    double value = 0;
    const auto [rest, error] = std::from_chars(text.data() + text.starts_with('+'), end, value);
    const bool valid = error == std::errc() && rest == end && std::isfinite(value);
    return valid && contains(range, value) ? std::optional(value) : std::nullopt;
  }
  static std::string write(double value) { return fmt::to_string(value); }
};

template <std::signed_integral T>
struct Codec<T> {
  static std::string accepts(Range range) { return "an integer" + format_range(range); }
  static std::optional<T> parse(const Node& node, Range range) {
    const double limit = std::min<double>(std::numeric_limits<T>::max(), 0x1p53 - 1);
    const std::optional<double> value = Codec<double>::parse(node, range);
    if (!value || *value != std::floor(*value) || std::abs(*value) > limit) return std::nullopt;
    return static_cast<T>(*value);
  }
  static std::string write(T value) { return fmt::to_string(value); }
};

template <>
struct Codec<std::string> {
  static std::string accepts(Range) { return "text"; }
  static std::optional<std::string> parse(const Node& node, Range) {
    if (node.kind == Node::Kind::null || node.text.empty()) return std::nullopt;
    return node.text;
  }
  static std::string write(const std::string& value) { return quote(value); }
};

template <>
struct Codec<fs::path> {
  static std::string accepts(Range) { return "a path"; }
  static std::optional<fs::path> parse(const Node& node, Range range) {
    const std::optional<std::string> text = Codec<std::string>::parse(node, range);
    return text ? std::optional(expand_path(*text, node)) : std::nullopt;
  }
  static std::string write(const fs::path& value) { return quote(value.string()); }
};

template <>
struct Codec<Duration> {
  static std::string accepts(Range range) {
    if (!range.takes_steps) return "a time with its unit, such as 30 seconds or 5 minutes";
    return fmt::format("a duration{} with its unit, such as 10 epochs{}", format_range(range),
                       range.takes_clock_time ? ", 500 steps or 5 minutes" : " or 500 steps");
  }
  static std::optional<Duration> parse(const Node& node, Range range) {
    const std::optional<Duration> value = Duration::parse(node.text);
    if (!value || value->amount < 0 || !contains(range, value->amount)) return std::nullopt;
    if (value->unit == Duration::Unit::step && value->amount != std::floor(value->amount)) {
      return std::nullopt;
    }
    const bool allowed = value->is_clock_time() ? range.takes_clock_time : range.takes_steps;
    return allowed ? value : std::nullopt;
  }
  static std::string write(const Duration& value) { return value.text(); }
};

template <typename T>
  requires std::derived_from<T, std::optional<typename T::value_type>>
struct Codec<T> {
  using Inner = Codec<typename T::value_type>;
  static constexpr bool is_auto = std::same_as<T, Auto<typename T::value_type>>;
  static constexpr std::string_view absent = is_auto ? "auto" : "null";

  static std::string accepts(Range range) {
    return fmt::format("{}, or {}", Inner::accepts(range), absent);
  }
  static std::optional<T> parse(const Node& node, Range range) {
    if (is_auto ? lowercase(node.text) == absent : node.kind == Node::Kind::null) {
      return std::make_optional<T>();
    }
    const auto value = Inner::parse(node, range);
    return value ? std::make_optional<T>(*value) : std::nullopt;
  }
  static std::string write(const T& value) {
    return value ? Inner::write(*value) : std::string(absent);
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static std::string accepts(Range range) { return "a list, each " + Codec<T>::accepts(range); }
  static std::optional<std::vector<T>> parse(const Node& node, Range range) {
    std::vector<T> values;
    for (const Node& item : node.kind == Node::Kind::list ? node.children : std::vector{node}) {
      const std::optional<T> value = Codec<T>::parse(item, range);
      if (!value) return std::nullopt;
      values.push_back(*value);
    }
    return values;
  }
  static std::string write(const std::vector<T>& values) {
    return fmt::format("[{}]", fmt::join(std::views::transform(values, Codec<T>::write), ", "));
  }
};

template <>
struct Codec<WordOrList> {
  using List = Codec<std::vector<int64_t>>;

  static std::string accepts(Range range) { return "a word, or " + List::accepts(range); }
  static std::optional<WordOrList> parse(const Node& node, Range range) {
    if (auto numbers = List::parse(node, range)) return WordOrList{"", std::move(*numbers)};
    if (node.kind != Node::Kind::scalar) return std::nullopt;
    return WordOrList{lowercase(node.text)};
  }
  static std::string write(const WordOrList& value) {
    return value.word.empty() ? List::write(value.numbers) : quote(value.word);
  }
};

template <typename T, size_t N>
struct Codec<std::array<T, N>> {
  static std::string accepts(Range range) {
    return fmt::format("a list of {}, each {}", N, Codec<T>::accepts(range));
  }
  static std::optional<std::array<T, N>> parse(const Node& node, Range range) {
    const auto values = Codec<std::vector<T>>::parse(node, range);
    if (!values || values->size() != N) return std::nullopt;
    std::array<T, N> array;
    std::ranges::copy(*values, array.begin());
    return array;
  }
  static std::string write(const std::array<T, N>& values) {
    return Codec<std::vector<T>>::write({values.begin(), values.end()});
  }
};

template <typename T>
struct Codec<std::map<std::string, T>> {
  using Map = std::map<std::string, T>;

  static std::string accepts(Range range) {
    return "{name: value, ...}, each " + Codec<T>::accepts(range);
  }
  // Names may hold dots, at which the command line has split them into nested maps.
  static bool collect(const Node& node, const std::string& name, Range range, Map& values) {
    if (node.kind == Node::Kind::map) {
      return std::ranges::all_of(node.children, [&](const Node& child) {
        return collect(child, join_key(name, child.key), range, values);
      });
    }
    if (node.kind == Node::Kind::null) return true;
    const std::optional<T> value = Codec<T>::parse(node, range);
    if (value) values[name] = *value;
    return value && !name.empty();
  }
  static std::optional<Map> parse(const Node& node, Range range) {
    Map values;
    return collect(node, "", range, values) ? std::optional(values) : std::nullopt;
  }
  static std::string write(const Map& values) {
    std::vector<std::string> items;
    for (const auto& [name, value] : values) {
      items.push_back(quote(name) + ": " + Codec<T>::write(value));
    }
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
};

}  // namespace

template <typename T>
Option& Section::read(std::string_view key, T& field, std::string_view description, Range range) {
  const Node* node = claim(key);
  Option& option = declare(key, node, description);
  option.accepts = Codec<T>::accepts(range);
  option.default_value = Codec<T>::write(field);
  if (node) {
    if (std::optional<T> value = Codec<T>::parse(*node, range)) {
      field = std::move(*value);
    } else {
      report_bad_value(*node, option);
    }
  }
  option.value = Codec<T>::write(field);
  if constexpr (std::is_assignable_v<decltype(option.duration)&, const T&>) option.duration = field;
  return option;
}

using Text = std::string_view;
template Option& Section::read(Text, bool&, Text, Range);
template Option& Section::read(Text, int&, Text, Range);
template Option& Section::read(Text, int64_t&, Text, Range);
template Option& Section::read(Text, double&, Text, Range);
template Option& Section::read(Text, std::string&, Text, Range);
template Option& Section::read(Text, fs::path&, Text, Range);
template Option& Section::read(Text, Duration&, Text, Range);
template Option& Section::read(Text, Auto<bool>&, Text, Range);
template Option& Section::read(Text, Auto<int>&, Text, Range);
template Option& Section::read(Text, Auto<double>&, Text, Range);
template Option& Section::read(Text, std::optional<int64_t>&, Text, Range);
template Option& Section::read(Text, std::optional<double>&, Text, Range);
template Option& Section::read(Text, std::optional<fs::path>&, Text, Range);
template Option& Section::read(Text, std::optional<Duration>&, Text, Range);
template Option& Section::read(Text, std::vector<int64_t>&, Text, Range);
template Option& Section::read(Text, WordOrList&, Text, Range);
template Option& Section::read(Text, std::vector<double>&, Text, Range);
template Option& Section::read(Text, std::vector<std::string>&, Text, Range);
template Option& Section::read(Text, std::vector<Duration>&, Text, Range);
template Option& Section::read(Text, std::array<double, 2>&, Text, Range);
template Option& Section::read(Text, std::vector<std::array<double, 2>>&, Text, Range);
template Option& Section::read(Text, std::array<double, 3>&, Text, Range);
template Option& Section::read(Text, std::map<std::string, double>&, Text, Range);

}  // namespace swav::config

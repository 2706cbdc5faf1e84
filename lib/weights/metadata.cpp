#include "weights/metadata.h"

#include <charconv>
#include <cmath>
#include <ranges>

#include <fmt/ranges.h>

#include "base/text.h"

namespace swav::weights {
namespace {

std::map<std::string, Declaration>& declarations() {
  static std::map<std::string, Declaration> all;
  return all;
}

template <typename T>
struct Codec;

template <>
struct Codec<std::string> {
  static constexpr const char* type = "text";
  static std::string encode(const std::string& text) { return text; }
  static std::optional<std::string> decode(std::string_view text) { return std::string(text); }
};

template <>
struct Codec<double> {
  static constexpr const char* type = "a number";
  static std::string encode(double number) { return fmt::to_string(number); }
  static std::optional<double> decode(std::string_view text) {
    double number = NAN;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return std::isfinite(number) ? std::optional(number) : std::nullopt;
  }
};

template <>
struct Codec<Lines> {
  static constexpr const char* type = "percent-encoded lines";
  static std::string encode(Lines lines) {
    for (std::string& line : lines) line = percent_encode(line, "\n");
    return fmt::to_string(fmt::join(lines, "\n"));
  }
  static std::optional<Lines> decode(std::string_view text) {
    Lines lines;
    for (const auto line : std::views::split(text, '\n'))
      lines.push_back(percent_decode({line.begin(), line.end()}));
    return lines;
  }
};

template <>
struct Codec<Numbers> {
  static constexpr const char* type = "numbers between spaces";
  static std::string encode(const Numbers& numbers) {
    return fmt::to_string(fmt::join(numbers, " "));
  }
  static std::optional<Numbers> decode(std::string_view text) {
    Numbers numbers;
    for (const auto word : std::views::split(text, ' ')) {
      const std::optional<double> number = Codec<double>::decode({word.begin(), word.end()});
      if (!number) return std::nullopt;
      numbers.push_back(*number);
    }
    return numbers;
  }
};

}  // namespace

template <typename T>
Key<T>::Key(std::string key_name, std::string description) : name(std::move(key_name)) {
  declarations()[name] = {Codec<T>::type, std::move(description)};
}

template <typename T>
std::optional<T> Key<T>::in(const formats::Metadata& metadata) const {
  const auto found = metadata.find(name);
  return found == metadata.end() ? std::nullopt : Codec<T>::decode(found->second);
}

template <typename T>
void Key<T>::set(formats::Metadata& metadata, const T& value) const {
  std::string text = Codec<T>::encode(value);
  // Half of what a header may take leaves room for escaping.
  if (!std::is_same_v<T, Lines> || text.size() < formats::max_header_bytes / 2)
    metadata[name] = std::move(text);
}

template class Key<std::string>;
template class Key<double>;
template class Key<Lines>;
template class Key<Numbers>;

const std::map<std::string, Declaration>& declared_keys() { return declarations(); }

}  // namespace swav::weights

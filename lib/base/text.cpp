#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace swav {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const size_t first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::optional<int> parse_int(std::string_view text) {
  int number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && rest == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string typed = lowercase(word);
  std::optional<std::string> best;
  size_t best_distance = SIZE_MAX;
  for (const std::string& choice : choices) {
    const size_t distance = edit_distance(typed, choice);
    const bool typo = distance <= std::max<size_t>(1, std::min(typed.size(), choice.size()) / 3);
    const bool part = std::min(typed.size(), choice.size()) >= 3 &&
                      (choice.find(typed) != std::string::npos || typed.starts_with(choice));
    if ((typo || part) && distance < best_distance) {
      best = choice;
      best_distance = distance;
    }
  }
  return best;
}

std::string percent_encode(std::string_view bytes, std::string_view reserved) {
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    if (byte == '%' || code >= 0x7f || reserved.find(byte) != std::string_view::npos) {
      text += fmt::format("%{:02X}", code);
    } else {
      text += byte;
    }
  }
  return text;
}

std::string percent_decode(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    unsigned char code = 0;
    const bool is_escape =
        text[i] == '%' && std::from_chars(digits.begin(), digits.end(), code, 16).ec == std::errc();
    bytes += is_escape ? static_cast<char>(code) : text[i];
    if (is_escape) i += 2;
  }
  return bytes;
}

std::string printable(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const unsigned char c : text) {
    const bool control = (c < ' ' || c == 0x7f) && kept.find(c) == std::string_view::npos;
    escaped += control ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  }
  return escaped;
}

std::string with_commas(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string count_of(int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string format_seconds(double seconds) {
  const int64_t s = std::llround(seconds);
  if (s < 60) return fmt::format("{}s", s);
  if (s < 3600) return fmt::format("{}m{:02}s", s / 60, s % 60);
  if (s < 86400) return fmt::format("{}h{:02}m", s / 3600, s / 60 % 60);
  return fmt::format("{}d{:02}h", s / 86400, s / 3600 % 24);
}

}  // namespace swav

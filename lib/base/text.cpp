#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>

#include <iconv.h>

#include "base/error.h"

namespace swav {
namespace {

using namespace std::string_view_literals;

// The wide encoding of `bytes`, from its byte-order mark or the zeros in a first ASCII character.
const char* wide_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

std::string to_utf8(std::string& bytes, const char* encoding, std::string_view name) {
  std::string text(bytes.size() / 2 * 3 + 4, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  if (in_left > 0) {
    throw InputError("{} starts as {} text but byte {} is not; save it as UTF-8", name, encoding,
                     bytes.size() - in_left);
  }
  text.resize(text.size() - out_left);
  return text;
}

void unify_line_ends(std::string& text) {
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t i = kept; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
}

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

std::string decode_text(std::string bytes, std::string_view name) {
  if (const char* encoding = wide_encoding(bytes)) bytes = to_utf8(bytes, encoding, name);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  unify_line_ends(bytes);
  return bytes;
}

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
    const bool slip = distance <= std::max<size_t>(1, std::min(typed.size(), choice.size()) / 3);
    const bool part = std::min(typed.size(), choice.size()) >= 3 &&
                      (choice.find(typed) != std::string::npos || typed.starts_with(choice));
    if ((slip || part) && distance < best_distance) {
      best = choice;
      best_distance = distance;
    }
  }
  return best;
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

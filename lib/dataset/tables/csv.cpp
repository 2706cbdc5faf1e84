#include "dataset/tables/csv.h"

#include <algorithm>
#include <regex>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "dataset/listing.h"

namespace swav::dataset {
namespace {

constexpr size_t max_line_bytes = 8 << 20;

// Also drops the no-break spaces that come with text pasted from web pages.
std::string_view trim_field(std::string_view text) {
  constexpr std::string_view no_break_space = "\xc2\xa0";
  while ((text = trim(text)).starts_with(no_break_space)) text.remove_prefix(2);
  while ((text = trim(text)).ends_with(no_break_space)) text.remove_suffix(2);
  return text;
}

// Moves the quoted text at the front of `rest` into `field`. False if it is never closed.
bool take_quoted(std::string_view& rest, std::string& field) {
  while (rest.starts_with('"')) {
    const size_t close = rest.find('"', 1);
    if (close == std::string_view::npos) return false;
    field += rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (rest.starts_with('"')) field += '"';
  }
  return true;
}

// Commas are not among these breaks: a spreadsheet that splits at them sees the quotes.
bool could_start_formula(std::string_view text, size_t at) {
  constexpr std::string_view breaks = ";\t\r\n";
  if (at > 0 && !contains(breaks, text[at - 1])) return false;
  const size_t first = text.find_first_not_of(" \t\r\n\"'", at);
  return first != std::string_view::npos && text.substr(first, 1).find_first_of("=+-@") == 0;
}

bool is_signed_number(std::string_view text) {
  static const std::regex number(R"([-+][0-9.,]*([eE][-+]?[0-9]+)?)");
  return text.size() < 64 && text.find_first_of("+-") == 0 &&
         std::regex_match(text.begin(), text.end(), number);
}

}  // namespace

std::optional<std::string_view> LineReader::next() {
  size_t end = 0;
  while ((end = text_.find('\n', position_)) == std::string::npos && file_.has_more() &&
         text_.size() <= position_ + max_line_bytes) {
    refill();
  }
  if (position_ >= text_.size()) return std::nullopt;
  std::string_view line = std::string_view(text_).substr(position_, end - position_);
  position_ += line.size() + 1;
  ++line_;
  if (line.size() > max_line_bytes) {
    throw InputError(
        "{}:{}: the line is longer than the limit of {} MiB; a list has one path a line, and is "
        "not JSON or XML",
        file_.path().string(), line_, max_line_bytes >> 20);
  }
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);  // where files were joined
  return line;
}

void LineReader::refill() {
  text_.erase(0, std::exchange(position_, 0));
  text_ += file_.next();
  if (const size_t zero = text_.find('\0'); zero != std::string::npos) {
    throw InputError(
        "{} is not text: line {} has a NUL byte; give a folder, a list with one path a line (save "
        "a spreadsheet as CSV) or tar shards",
        file_.path().string(), line_ + 1 + std::ranges::count(text_.substr(0, zero), '\n'));
  }
}

bool split_fields(std::string_view line, char delimiter, Fields& fields) {
  if (delimiter == ' ' || delimiter == last_space) line = trim_field(line);
  size_t count = 0;
  for (bool has_more = true; has_more; ++count) {
    if (count == fields.size()) fields.emplace_back();
    std::string& field = fields[count];
    field.clear();
    while (line.starts_with(' ')) line.remove_prefix(1);
    if (!take_quoted(line, field)) return false;
    const size_t end = delimiter == last_space ? line.rfind(' ') : line.find(delimiter);
    field += trim_field(line.substr(0, end));
    has_more = end != std::string_view::npos;
    if (has_more) line.remove_prefix(end + 1);
  }
  fields.resize(count);
  return true;
}

std::vector<std::string> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (const std::string_view word = trim_field(text.substr(start, end - start)); !word.empty())
      words.emplace_back(word);
    start = end + 1;
  }
  return words;
}

std::string csv_field(std::string_view text) {
  if (is_signed_number(text))
    return !contains(text, ',') ? std::string(text) : fmt::format("\"{}\"", text);
  std::string field;
  for (size_t at = 0; at < text.size(); ++at) {
    if (could_start_formula(text, at)) field += '\'';
    field.append(text[at] == '"' ? 2 : 1, text[at]);
  }
  const bool is_plain = text.find_first_of(",;\t\r\n\"") == std::string_view::npos &&
                        trim_field(text).size() == text.size();
  return is_plain ? field : '"' + field + '"';
}

std::string without_guards(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    if (field[at] != '\'' || !could_start_formula(field, at)) text += field[at];
  }
  return text;
}

}  // namespace swav::dataset

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/sources/storage.h"

namespace swav::dataset {

using Fields = std::vector<std::string>;

// The lines of a text file of any size, however an editor saved it, a chunk at a time.
class LineReader {
 public:
  explicit LineReader(fs::path path) : file_(std::move(path)) {}

  // Valid until the next call. Throws InputError for a file that is not text, or a huge line.
  std::optional<std::string_view> next();

 private:
  void refill();

  storage::TextFile file_;
  std::string text_;
  size_t position_ = 0;
  int64_t line_ = 0;
};

// Delimiters that do not stand for themselves.
inline constexpr char whole_line = '\n';
inline constexpr char last_space = '\r';

// Splits a line as spreadsheets join it, and trims each field. False if it ends inside quotes.
bool split_fields(std::string_view line, char delimiter, Fields& fields);

// The parts between any of `separators`, trimmed, without empty ones.
std::vector<std::string> split_words(std::string_view text, std::string_view separators);

// `text` as a field of a CSV file, quoted as RFC 4180 has it. A spreadsheet may split at semicolons
// or tabs and then miss the quotes, so a `'` guards every place where a formula could start a cell.
std::string csv_field(std::string_view text);

// Takes those guards out again.
std::string without_guards(std::string_view field);

}  // namespace swav::dataset

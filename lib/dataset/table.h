#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/unicode.h"

namespace swav::dataset {

// The lines of a text file of any size, however an editor saved it, a piece at a time.
class LineReader {
 public:
  explicit LineReader(fs::path path);

  // Valid until the next call. Throws InputError for a file that is not text.
  std::optional<std::string_view> next();

 private:
  void refill();

  fs::path path_;
  std::ifstream file_;
  TextDecoder decoder_;
  std::string text_;
  size_t position_ = 0;
};

// Splits a line as spreadsheets join it, and trims each field. A delimiter of '\n' keeps the line
// whole, and ' ' splits only at the last space. False if the line ends inside quotes.
bool split_fields(std::string_view line, char delimiter, std::vector<std::string>& fields);

}  // namespace swav::dataset

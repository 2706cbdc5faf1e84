#pragma once

#include "dataset/listing.h"

// All of these throw InputError.
namespace swav::dataset {

// The chosen columns of a table, as text.
struct Cells {
  fs::path file;
  Listing listing;
  std::vector<std::string> titles;
  std::vector<NameList> columns;
  std::vector<int64_t> lines;
  char delimiter;

  int64_t rows() const { return std::ssize(lines); }
  std::string place(int64_t row) const { return fmt::format("{}:{}", file.string(), lines[row]); }
  [[noreturn]] void refuse(size_t column, int64_t row, std::string_view fault) const;
};

// The columns with those titles, or else all that may hold targets. `file` may be a folder of
// shards.
Cells read_cells(const fs::path& file, const std::vector<std::string>& wanted);

// Of several columns, drops those with text and no number, unless they are titled as tags.
void drop_text_columns(Cells& cells);

// Refuses a comma or a point that may or may not separate thousands.
void check_separators(const Cells& cells);

float number_in(const Cells& cells, size_t column, int64_t row);  // NaN if it is unknown

// What separates the tags in the first column: spaces only if no cell has another separator.
// Refuses spaces that could separate either tags or words.
std::string_view tag_separators(const Cells& cells);

// A cell has them between separators, or as a list in the notation of JSON or Python, which Label
// Studio wraps in an object.
std::vector<std::string> tags_in(const Cells& cells, int64_t row, std::string_view separators);

}  // namespace swav::dataset

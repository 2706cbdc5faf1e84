#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dataset/tables/table.h"

namespace swav::dataset {

// Where a table has its labels: in one column, or as a column of 1 and 0 for each class.
class LabelColumns {
 public:
  // From the table's header and its current row. Throws InputError if that leaves a doubt.
  explicit LabelColumns(const Table& table);

  // Not if the row has nothing besides its path.
  bool are_known() const { return !columns_.empty(); }

  // Empty if the row has none. Throws InputError.
  std::string label_in(const Table& table) const;

  std::optional<size_t> group;

 private:
  std::vector<size_t> columns_;
  size_t width_;  // of a row
};

// As a spreadsheet shows it: with a decimal comma, spaces between thousands, or a sign that follows
// or is a pair of brackets.
std::optional<double> number_in_cell(std::string_view cell);

// 1, 0, -1, or NaN for unknown. Nothing for other text.
std::optional<float> mark_in(const std::string& cell);

}  // namespace swav::dataset

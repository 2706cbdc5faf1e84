// Finding the column of labels in a table, and reading numbers from its cells.

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {
namespace {

constexpr int64_t rows_looked_at = 100'000;

// Whether they hold only marks, and at least two of them a 1.
bool are_one_hot(const Table& first_row, const std::vector<size_t>& columns) {
  if (columns.size() < 2 || !storage::is_file(first_row.file())) return false;
  std::set<size_t> marked;
  Table table(first_row.file());
  for (int64_t row = 0; row < rows_looked_at && table.next(); ++row) {
    for (const size_t column : columns) {
      const std::optional<float> mark = mark_in(std::string(table.field(column)));
      if (!mark) return false;
      if (*mark == 1) marked.insert(column);
    }
  }
  return marked.size() >= 2;
}

}  // namespace

LabelColumns::LabelColumns(const Table& table)
    : group(table.group_column()), width_(table.header().empty() ? 0 : table.header()[0].size()) {
  if (const std::optional<size_t> titled =
          table.column_titled({"label", "labels", "class", "category", "target", "choice",
                               "class name", "label name"})) {
    columns_ = {*titled};
    return;
  }
  width_ = std::max(width_, table.width());
  columns_ = table.without_bookkeeping(table.titled_columns());
  if (are_one_hot(table, columns_)) return;
  columns_ = table.without_bookkeeping(table.value_columns());
  if (columns_.size() > 1) {
    throw InputError("{}: {} columns could hold the label; call one `label` in a header line",
                     table.place(), columns_.size());
  }
}

std::string LabelColumns::label_in(const Table& table) const {
  if (columns_.empty()) return {};
  // Past the label, a further field cannot have cut it short.
  if (table.width() > width_ && columns_.back() + 1 == width_ && table.delimiter() != ' ') {
    throw InputError(
        "{}: the row has {} fields where {} are expected, so its label may be cut short; put "
        "quotes around a label that holds the separator, or give the further column a title",
        table.place(), table.width(), width_);
  }
  if (columns_.size() == 1) return std::string(table.field(columns_[0]));
  std::vector<std::string> marked;
  for (const size_t column : columns_) {
    if (mark_in(std::string(table.field(column))) == 1) marked.push_back(table.header()[0][column]);
  }
  if (marked.size() > 1) {
    throw InputError(
        "{}: {} has the classes {}; give each image one, or train with --task multilabel",
        table.place(), excerpt(table.path()), excerpt(fmt::to_string(fmt::join(marked, ", "))));
  }
  // Roboflow has a column for the images without a class.
  return marked.empty() || marked[0] == "Unlabeled" ? "N/A" : marked[0];
}

std::optional<double> number_in_cell(std::string_view cell) {
  if (const std::optional<double> plain = number_of(cell)) return plain;
  std::string text = fold(cell);
  for (size_t at = text.find(' '); at != std::string::npos; at = text.find(' ', at)) {
    if (std::min(text.find_first_not_of("0123456789", at + 1), text.size()) != at + 4)
      return std::nullopt;
    text.erase(at, 1);
  }
  std::ranges::replace(text, ',', '.');
  if (text.starts_with("\u2212")) text.replace(0, 3, "-");
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2) + '-';
  if (text.ends_with('-')) text = '-' + text.substr(0, text.size() - 1);
  return number_of(std::string_view(text).substr(text.starts_with('+')));
}

std::optional<float> mark_in(const std::string& cell) {
  if (is_missing_label(cell)) return NAN;
  const std::string word = lowercase(cell);
  if (word == "true" || word == "yes") return 1;
  if (word == "false" || word == "no") return 0;
  const std::optional<double> number = number_in_cell(cell);
  return number && (*number == 0 || std::abs(*number) == 1)
             ? std::optional(static_cast<float>(*number))
             : std::nullopt;
}

}  // namespace swav::dataset

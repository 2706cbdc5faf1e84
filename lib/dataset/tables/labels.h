#pragma once

#include <array>
#include <string>
#include <vector>

#include "dataset/listing.h"
#include "dataset/tables/table.h"

namespace swav::dataset {

// The images of a table, each with the label in its row. Throws InputError.
Listing list_labelled(Table& table, bool skips_unlabelled = false);

// What tables have in place of a label, in lower case.
constexpr auto missing_labels = std::to_array<std::string_view>(
    {"", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "#value!", "#ref!", "#name?", "#div/0!"});

// The one that says that someone has looked at the image, and skipped it.
constexpr std::string_view undecided_label = "?";

bool is_missing_label(const std::string& name);

// What names of one class share however they were typed: no letter case, and single spaces for any
// gaps or underscores. A lone character keeps its case, since letters may be the classes.
std::string class_key(const std::string& name);

// Nothing unless all of `text` is one.
std::optional<double> number_of(std::string_view text);

// Data frames write the class 12 as 12.0, and spreadsheets sometimes as 1.20E+01.
std::string plain_number(const std::string& label);

// Makes one class of names that differ only in Unicode form, and adds a note if there are any.
Labels merge_unicode_forms(const Labels& labels, std::vector<std::string>& notes);

// By value if all are integers.
std::vector<std::string> sorted_classes(std::vector<std::string> classes);

// Adds notes on classes that look like mistakes: the same one twice, or no class at all.
void note_odd_classes(const std::vector<std::string>& classes, std::vector<std::string>& notes);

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

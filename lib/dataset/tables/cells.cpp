#include "dataset/tables/cells.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>

#include "dataset/sources/shards.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {
namespace {

constexpr size_t no_group = SIZE_MAX;

std::vector<size_t> choose_columns(const Table& table, const std::vector<std::string>& wanted,
                                   std::vector<std::string>& titles) {
  std::vector<size_t> all = table.titled_columns();
  if (all.empty()) {
    all = table.value_columns();
    if (all.size() != 1 || wanted.size() > 1)
      throw InputError("{}: there is no header above it; add a line with a title for each column",
                       table.place());
    titles = {wanted.empty() ? "value" : wanted[0]};
    return all;
  }
  if (wanted.empty()) all = table.without_bookkeeping(all);
  for (const size_t column : all) titles.push_back(table.header()[0][column]);
  if (wanted.empty()) return all;
  std::unordered_map<std::string, size_t> by_title;
  for (size_t i = 0; i < all.size(); ++i) by_title.emplace(class_key(titles[i]), all[i]);
  std::vector<size_t> chosen;
  for (const std::string& name : wanted) {
    const auto found = by_title.find(class_key(name));
    if (found == by_title.end())
      throw InputError("{}: no column is called `{}`; the header has {}", table.place(), name,
                       excerpt(fmt::to_string(fmt::join(titles, ", "))));
    chosen.push_back(found->second);
  }
  titles = wanted;
  return chosen;
}

bool is_grouped(std::string_view number, char mark) {
  const size_t at = number.find(mark);
  return at != std::string_view::npos && at + 4 == number.size() && !number.starts_with('0') &&
         !number.starts_with("-0");
}

// Beside decimal commas, 1.200 is a thousand and two hundred, or was typed with a decimal point.
void check_points(const Cells& cells) {
  bool has_commas = false;
  std::optional<std::pair<size_t, int64_t>> grouped;
  for (size_t column = 0; column < cells.columns.size(); ++column) {
    for (int64_t row = 0; row < cells.rows(); ++row) {
      const std::string cell = cells.columns[column][row];
      has_commas |= contains(cell, ',');
      if (!grouped && is_grouped(cell, '.')) grouped = {column, row};
    }
  }
  if (!has_commas || !grouped) return;
  const auto [column, row] = *grouped;
  cells.refuse(column, row,
               "may have a separator of thousands, since other numbers have decimal commas; write "
               "all the numbers alike, with no separators");
}

// Throws unless any commas in the column can only be decimal ones.
void check_commas(const Cells& cells, size_t column) {
  std::optional<int64_t> first;
  bool has_points = false;
  bool may_be_thousands = cells.delimiter != ';';
  for (int64_t row = 0; row < cells.rows(); ++row) {
    const std::string cell = cells.columns[column][row];
    has_points |= contains(cell, '.');
    if (!contains(cell, ',')) continue;
    first = first.value_or(row);
    may_be_thousands &= is_grouped(cell, ',');
  }
  if (!first || !(has_points || may_be_thousands)) return;
  cells.refuse(column, *first,
               "may have a decimal comma or a separator of thousands; write all its numbers with "
               "decimal points and no separators");
}

Cells packed_cells(const fs::path& shards, const std::vector<std::string>& wanted) {
  Cells cells = read_cells(shards / packed_table_name, wanted);
  cells.listing = read_shard_index(shards);
  if (cells.listing.names.size() != cells.rows())
    throw InputError("{} lacks rows for some of the shards' images; pack them again",
                     cells.file.string());
  return cells;
}

NameSample titles_left_out(const Table& table, const std::vector<size_t>& chosen) {
  const std::set<size_t> used(chosen.begin(), chosen.end());
  const std::optional<size_t> group = table.group_column();
  NameSample titles;
  for (const size_t column : table.titled_columns()) {
    if (column != group && !used.contains(column)) titles.add(table.header()[0][column]);
  }
  return titles;
}

}  // namespace

void Cells::refuse(size_t column, int64_t row, std::string_view fault) const {
  throw InputError("{}: `{}` in the column {} {}", place(row), excerpt(columns[column][row]),
                   titles[column], fault);
}

Cells read_cells(const fs::path& file, const std::vector<std::string>& wanted) {
  if (storage::exists(file / packed_table_name)) return packed_cells(file, wanted);
  if (storage::is_folder(file))
    throw InputError(
        "{} is a folder; this task needs a table with a path and its targets on each line",
        file.string());
  Table table(file);
  Cells cells{.file = file, .listing = {.base = table.base()}, .delimiter = table.delimiter()};
  std::vector<size_t> chosen;
  size_t group = no_group;
  size_t width = 0;
  NameSample left_out;
  while (table.next()) {
    if (chosen.empty()) {
      chosen = choose_columns(table, wanted, cells.titles);
      group = table.group_column().value_or(no_group);
      if (std::ranges::count(chosen, group) > 0) group = no_group;
      if (wanted.empty()) left_out = titles_left_out(table, chosen);
      cells.columns.resize(chosen.size());
      width = table.header().empty() ? table.width() : table.header()[0].size();
    }
    if (table.width() > width) {
      throw InputError(
          "{}: the row has {} fields where {} are expected; if a number has a decimal comma, or a "
          "cell holds the separator, put quotes around it or save with semicolons",
          table.place(), table.width(), width);
    }
    cells.listing.names.append(table.path());
    if (group != no_group) cells.listing.groups.append(std::string(table.field(group)));
    cells.lines.push_back(table.line());
    for (size_t i = 0; i < chosen.size(); ++i) cells.columns[i].append(table.field(chosen[i]));
  }
  cells.listing.notes = table.notes();
  left_out.note(cells.listing.notes,
                "these columns of {} are not targets: {}; method.columns can name them",
                file.string());
  return cells;
}

void drop_text_columns(Cells& cells) {
  std::vector<bool> is_kept;
  for (const NameList& column : cells.columns) {
    bool has_text = false;
    bool has_number = false;
    for (int64_t row = 0; row < cells.rows() && !has_number; ++row) {
      if (is_missing_label(column[row])) continue;
      has_text = true;
      has_number = mark_in(column[row]) || number_in_cell(column[row]);
    }
    const std::string title = class_key(cells.titles[is_kept.size()]);
    is_kept.push_back(has_number || !has_text || title == "tags" || title == "labels");
  }
  if (std::ranges::none_of(is_kept, std::identity())) return;
  NameSample dropped;
  std::vector<std::string> titles;
  std::vector<NameList> columns;
  for (size_t column = 0; column < is_kept.size(); ++column) {
    if (!is_kept[column]) {
      dropped.add(cells.titles[column]);
      continue;
    }
    titles.push_back(cells.titles[column]);
    columns.push_back(std::move(cells.columns[column]));
  }
  cells.titles = std::move(titles);
  cells.columns = std::move(columns);
  dropped.note(cells.listing.notes, "these columns of {} hold text, so they are not targets: {}",
               cells.file.string());
}

void check_separators(const Cells& cells) {
  for (size_t column = 0; column < cells.columns.size(); ++column) check_commas(cells, column);
  check_points(cells);
}

float number_in(const Cells& cells, size_t column, int64_t row) {
  const std::string cell = cells.columns[column][row];
  if (is_missing_label(cell)) return NAN;
  const std::optional<double> number = number_in_cell(cell);
  if (!number || !std::isfinite(static_cast<float>(*number)))
    cells.refuse(
        column, row,
        "is not a number; correct or empty it, or name the target columns in method.columns");
  return static_cast<float>(*number);
}

}  // namespace swav::dataset

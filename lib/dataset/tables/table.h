#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/listing.h"
#include "dataset/tables/dialect.h"

namespace swav::dataset {

// Reads a list of paths, or a table whose rows name images, as people and their tools save them.
// Titles, headers, comments and totals are passed over. Faults throw InputError.
class Table {
 public:
  explicit Table(const fs::path& file, size_t paths_in_row = 1);

  const fs::path& file() const { return file_; }
  const fs::path& base() const { return dialect_.base; }  // of relative paths
  bool lists_shards() const { return dialect_.lists_shards; }

  // Moves to the next row. The rest is about that row.
  bool next();

  const std::string& path(size_t which = 0) const { return paths_.at(which); }
  std::optional<std::string_view> searched_name() const;  // as written, if path() was searched for
  std::string_view field(size_t column) const;            // empty past the row's end
  size_t width() const { return fields_.size(); }
  int64_t line() const { return line_; }
  std::string place() const;  // labels.csv:12

  // The header may have several lines; the one with the columns' titles comes first.
  const std::vector<Fields>& header() const { return header_; }

  // The first column without paths that has the earliest of these titles, however its case and its
  // spaces are typed.
  std::optional<size_t> column_titled(std::initializer_list<std::string_view> titles) const;

  // The one titled `group`, which says which images belong together, unless it is the only one that
  // could hold their labels.
  std::optional<size_t> group_column() const;

  // The columns that hold something, and neither paths nor row numbers.
  std::vector<size_t> value_columns() const;

  // The header's columns that have a title, and neither paths nor row numbers.
  std::vector<size_t> titled_columns() const;

  // Without the group, and without the ids, times and names of annotators that tools add, unless
  // there is nothing else.
  std::vector<size_t> without_bookkeeping(std::vector<size_t> columns) const;

  char delimiter() const { return dialect_.delimiter; }

  // What was left out, once every row is read.
  std::vector<std::string> notes() const;

 private:
  std::optional<std::string_view> next_line();
  bool next_record();
  bool take_row();
  bool take_path(std::string& path);
  bool search_for(std::string& path);
  void rejoin_path();
  void skip_record();
  void find_header();
  bool names_more_images() const;
  bool is_path_column(size_t column) const;

  fs::path file_;
  LineReader lines_;
  std::vector<std::string> sample_;
  Dialect dialect_;
  int64_t line_ = 0;
  int64_t rows_ = 0;
  std::string record_;
  Fields fields_;
  Fields paths_;
  std::vector<std::pair<int64_t, Fields>> preamble_;  // the lines before the first row
  std::vector<Fields> header_;
  bool has_bare_names_ = false;
  int64_t max_in_a_line_ = 0;  // images
  std::set<std::string> searched_folders_;
  std::unordered_map<std::string, std::string> moved_;  // by file, its path on another machine
  NameSample skipped_;                                  // lines, as are the next two
  NameSample crowded_;
  NameSample garbled_;
};

}  // namespace swav::dataset

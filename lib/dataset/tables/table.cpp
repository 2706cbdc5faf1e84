#include "dataset/tables/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/tar.h"
#include "dataset/tables/labels.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr size_t sample_lines = 64;
constexpr size_t max_record_bytes = 1 << 16;  // if it spans lines
constexpr size_t max_preamble_lines = 10'000;
constexpr size_t usual_preamble_lines = 16;
constexpr size_t max_titles = 1 << 12;

// How many words of `text` end in an image's extension.
int64_t images_named_in(std::string_view text) {
  constexpr size_t longest = 6;
  int64_t count = 0;
  for (size_t dot = text.find('.'); dot != std::string_view::npos; dot = text.find('.', dot + 1)) {
    std::string_view ending = text.substr(dot, longest);
    ending = ending.substr(0, ending.find_first_of(" \t\n,;:|\"')]}<"));
    count += ending.size() > 3 && ending[1] > '9' && ending.rfind('.') == 0 &&
             image::format_of_name(ending);
  }
  return count;
}

// As a column of file names repeats one of paths.
bool repeats(const std::string& a, const std::string& b) {
  return ('/' + a).ends_with('/' + b) || ('/' + b).ends_with('/' + a);
}

bool is_bookkeeping(const std::string& title) {
  return is_one_of(class_key(title),
                   {"id", "idx", "index", "row", "#", "uuid", "image id", "imageid", "img id",
                    "file id", "photo id", "sample id", "annotation id", "task id", "annotator",
                    "created at", "updated at", "lead time"});
}

// How likely it is that a line with this above the paths has the titles, and not units or types.
int title_score(const std::string& title) {
  const std::string word = lowercase(title);
  const bool is_usual =
      std::ranges::any_of(std::array{"path", "file", "image", "img", "name", "photo", "id"},
                          [&](const char* part) { return contains(word, part); });
  return is_usual ? 2 : std::ranges::any_of(word, [](unsigned char c) { return c >= 'a'; });
}

}  // namespace

Table::Table(const fs::path& file, size_t paths_in_row)
    : file_(file), lines_(file), paths_(paths_in_row) {
  for (size_t filled = 0; filled < sample_lines;) {
    const auto line = lines_.next();
    if (!line) break;
    sample_.emplace_back(*line);
    filled += !trim(*line).empty() || sample_.size() > max_preamble_lines;
  }
  dialect_ = best_dialect(absolute_path(file), sample_, paths_in_row);
}

bool Table::next() {
  while (next_record()) {
    if (take_row()) return true;
  }
  if (rows_ <= 1 && rows_ == crowded_.count() && max_in_a_line_ > std::ssize(paths_) + 1) {
    throw InputError("{} names {} on one line; write one {} a line, as plain text or CSV",
                     file_.string(), count_of(max_in_a_line_, "image"),
                     paths_.size() == 1 ? "path" : "pair");
  }
  return false;
}

std::string_view Table::field(size_t column) const {
  return column < fields_.size() ? std::string_view(fields_[column]) : "";
}

std::optional<std::string_view> Table::searched_name() const {
  return dialect_.finder ? std::optional(field(dialect_.path_columns[0])) : std::nullopt;
}

std::string Table::place() const { return fmt::format("{}:{}", file_.string(), line_); }

std::optional<size_t> Table::column_titled(std::initializer_list<std::string_view> titles) const {
  for (const std::string_view title : titles) {
    for (const Fields& line : header_) {
      for (size_t column = 0; column < line.size(); ++column) {
        if (!is_path_column(column) && class_key(line[column]) == title) return column;
      }
    }
  }
  return std::nullopt;
}

std::optional<size_t> Table::group_column() const {
  return titled_columns().size() > 1 ? column_titled({"group"}) : std::nullopt;
}

std::vector<size_t> Table::value_columns() const {
  std::vector<size_t> columns;
  for (size_t column = 0; column < fields_.size(); ++column) {
    if (!is_path_column(column) && !fields_[column].empty()) columns.push_back(column);
  }
  if (!columns.empty() && columns[0] == 0 && !header_.empty()) {
    const std::string& title = header_[0][0];
    if (title.empty() || (is_index_title(title) && columns.size() > 1))
      columns.erase(columns.begin());
  }
  return columns;
}

std::vector<size_t> Table::titled_columns() const {
  std::vector<size_t> columns;
  for (size_t column = 0; !header_.empty() && column < header_[0].size(); ++column) {
    const std::string& title = header_[0][column];
    if (!is_path_column(column) && !title.empty() && (column > 0 || !is_index_title(title)))
      columns.push_back(column);
  }
  return columns;
}

std::vector<size_t> Table::without_bookkeeping(std::vector<size_t> columns) const {
  std::erase(columns, group_column());
  std::vector<size_t> kept = columns;
  std::erase_if(kept, [&](size_t column) {
    return !header_.empty() && column < header_[0].size() && is_bookkeeping(header_[0][column]);
  });
  return kept.empty() ? columns : kept;
}

std::vector<std::string> Table::notes() const {
  std::vector<std::string> notes;
  const std::string file = file_.string();
  if (rows_ == 0 && !preamble_.empty()) {
    notes.push_back(fmt::format(
        "no line of {} has the path of an image, or the name of one up to two folders below it; "
        "give the folder of the images, or plain text or CSV, not YAML, JSON or XML",
        file));
  }
  NameSample folders;
  for (const std::string& folder : searched_folders_) folders.add(folder);
  folders.note(notes, "found the images of {} in {}", file);
  skipped_.note(notes, "left out {} of {} with no image: {}", skipped_.counted("line"), file);
  crowded_.note(
      notes, "left out further images on {} of {}: {}; to read them, give each a line of its own",
      crowded_.counted("line"), file);
  garbled_.note(notes,
                "the paths on {} of {} are not UTF-8 and lead to no file: {}; save it as UTF-8",
                garbled_.counted("line"), file);
  return notes;
}

std::optional<std::string_view> Table::next_line() {
  return ++line_ <= std::ssize(sample_) ? sample_[line_ - 1] : lines_.next();
}

bool Table::next_record() {
  auto line = next_line();
  if (!line) return false;
  const int64_t first_line = line_;
  for (record_ = *line; !split_fields(record_, dialect_.delimiter, fields_);) {
    line = next_line();
    if (!line || record_.size() > max_record_bytes) {
      throw InputError("{}:{}: a quotation mark is never closed; close or remove it",
                       file_.string(), first_line);
    }
    record_.append(1, '\n').append(*line);
  }
  while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
  return true;
}

bool Table::take_row() {
  if (fields_.empty() || (paths_.size() > 1 && record_.starts_with('#'))) return false;
  if (rows_ == 0) max_in_a_line_ = std::max(max_in_a_line_, images_named_in(record_));
  rejoin_path();
  size_t taken = 0;
  for (size_t i = 0; i < paths_.size(); ++i) {
    std::string& path = paths_[i] = field(dialect_.path_columns[i]);
    dialect_.tidy(path);
    if (!dialect_.finder) path = hide_secrets(std::move(path));
    if (paths_.size() == 1 && is_junk(std::string_view(path).substr(path.rfind('/') + 1), false))
      return false;
    taken += take_path(path);
  }
  if (taken < paths_.size()) {
    skip_record();
    return false;
  }
  for (const std::string& path : paths_) {
    if (path.size() > max_path_bytes) {
      throw InputError("{}: `{}` is longer than the {} bytes that a path can be; write one a line",
                       place(), excerpt(path), with_commas(max_path_bytes));
    }
  }
  if (rows_++ == 0) find_header();
  if (names_more_images()) crowded_.add(std::to_string(line_));
  return true;
}

// Titles, headers, comments and totals have no path. While every path so far has had an image's
// extension, one without must exist to count.
bool Table::take_path(std::string& path) {
  if (path.empty()) return false;
  if (dialect_.finder && search_for(path)) return true;
  if (!is_utf8(path) && images_named_in(path) > 0 && !dialect_.finds(path))
    garbled_.add(std::to_string(line_));
  if (path.starts_with('#')) return dialect_.finds(path);
  if (lists_shards()) return has_shard_name(path) || dialect_.finds(path);
  if (image::format_of_name(path) || has_bare_names_) return true;
  return has_bare_names_ = !dialect_.finder && dialect_.finds(path);
}

bool Table::search_for(std::string& path) {
  const std::vector<std::string> found = dialect_.finder->find(path);
  if (found.empty()) return false;
  if (found.size() > 1) {
    throw InputError(
        "{}: {} could be {} or {}; write full paths in the table, or move it into the folder of "
        "its images",
        place(), excerpt(path), found[0], found[1]);
  }
  // Two paths on another machine may end alike.
  if (contains(path, '/') && moved_.try_emplace(found[0], path).first->second != path) {
    throw InputError(
        "{}: both {} and {} would be {}; write the paths of the images as they are here", place(),
        excerpt(moved_.at(found[0])), excerpt(path), found[0]);
  }
  path = found[0];
  if (const size_t slash = path.find('/'); slash != std::string::npos)
    searched_folders_.insert(path.substr(0, slash + 1));
  return true;
}

// In a list of `path,label` written without quotes, extra delimiters belong to the path.
void Table::rejoin_path() {
  if (dialect_.path_columns.back() > 0 || dialect_.finder || fields_.size() < 2 ||
      image::format_of_name(fields_[0])) {
    return;
  }
  const auto last = std::ranges::find_if(fields_, image::format_of_name);
  if (last == fields_.end() || dialect_.finds(fields_[0])) return;
  const std::string_view line = record_;
  const size_t end = line.find(*last);
  if (end == std::string_view::npos) return;
  fields_[0] = trim(line.substr(0, end + last->size()));
  fields_.erase(fields_.begin() + 1, last + 1);
}

void Table::skip_record() {
  if (fields_[0].starts_with('#') && (fields_[0] != "#" || rows_ > 0)) return;
  if (rows_ > 0) {
    if (header_.empty() || fields_ != header_[0]) skipped_.add(std::to_string(line_));
    return;
  }
  if (preamble_.size() == max_preamble_lines) {
    throw InputError(
        "the first {} lines of {} have no path of an image; give a list with one path a line, as "
        "plain text or CSV",
        with_commas(max_preamble_lines), file_.string());
  }
  const bool is_kept = preamble_.size() < sample_lines && fields_.size() <= max_titles;
  preamble_.emplace_back(line_, is_kept ? fields_ : Fields());
}

// A row whose image is missing must not pass for a header, least of all in a table of ids.
void Table::find_header() {
  const size_t column = dialect_.path_columns[0];
  const bool has_ids = !image::format_of_name(fields_[column]) && !lists_shards();
  for (size_t index = 0; auto& [line, fields] : preamble_) {
    const bool has_id = has_ids && fields.size() == fields_.size() &&
                        std::ranges::count_if(fields[column], ::isdigit) >
                            (index == 0 && fields[column].size() > 1);
    if (++index > usual_preamble_lines || has_id || std::ranges::any_of(fields, images_named_in))
      skipped_.add(std::to_string(line));
    if (!has_id && !fields.empty()) header_.insert(header_.begin(), std::move(fields));
  }
  std::ranges::stable_sort(header_, std::greater(), &Fields::size);
  // Narrower lines are titles of the whole table.
  while (header_.size() > 1 && header_.back().size() < header_[0].size()) header_.pop_back();
  std::ranges::stable_sort(header_, std::greater(), [&](const Fields& line) {
    return column < line.size() ? title_score(line[column]) : 0;
  });
}

bool Table::names_more_images() const {
  if (images_named_in(record_) < 2) return false;
  for (size_t column = 0; column < fields_.size(); ++column) {
    const std::string& text = fields_[column];
    const int64_t count = images_named_in(text);
    const auto is_repeated = [&](size_t other) { return repeats(text, fields_[other]); };
    if (is_path_column(column) ? count > 1 && !dialect_.finder && !dialect_.finds(text)
                               : count > 0 && !contains(text, "://") &&
                                     std::ranges::none_of(dialect_.path_columns, is_repeated)) {
      return true;
    }
  }
  return false;
}

bool Table::is_path_column(size_t column) const {
  return std::ranges::count(dialect_.path_columns, column) > 0;
}

}  // namespace swav::dataset

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "dataset/dialect.h"
#include "dataset/folder.h"
#include "dataset/listing.h"
#include "dataset/table.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

using Fields = std::vector<std::string>;

constexpr size_t sample_lines = 64;
constexpr size_t max_record_bytes = 1 << 16;
constexpr size_t no_column = SIZE_MAX;

// Data frames write the class 12 as 12.0, and spreadsheets sometimes as 1.20E+01.
std::string plain_label(const std::string& label) {
  if (label.find('.') == std::string::npos) return label;
  double value = 0;
  const char* end = label.data() + label.size();
  const bool is_number = std::from_chars(label.data(), end, value).ptr == end;
  return is_number && value == std::floor(value) ? fmt::format("{:.0f}", value) : label;
}

class ListReader {
 public:
  ListReader(const fs::path& file, bool with_labels)
      : file_(file), with_labels_(with_labels), lines_(file) {
    for (size_t filled = 0; filled < sample_lines;) {
      const auto line = lines_.next();
      if (!line) break;
      sample_.emplace_back(*line);
      filled += !trim(*line).empty();
    }
    dialect_ = best_dialect(fs::absolute(file), sample_);
    listing_.base = dialect_.base;
  }

  Listing finish() && {
    while (next_record()) add_record();
    if (skipped_.count() > 0) {
      listing_.notes.push_back(fmt::format("left out {} of {} with no image: {}",
                                           count_of(skipped_.count(), "line"), file_.string(),
                                           skipped_.text()));
    }
    return std::move(listing_);
  }

 private:
  std::optional<std::string_view> next_line() {
    return ++line_ <= sample_.size() ? sample_[line_ - 1] : lines_.next();
  }

  bool next_record() {
    auto line = next_line();
    if (!line) return false;
    const size_t first_line = line_;
    for (record_ = *line; !split_fields(record_, dialect_.delimiter, fields_);) {
      line = next_line();
      if (!line || record_.size() > max_record_bytes) {
        throw InputError("{}:{}: a quotation mark is never closed; close or remove it",
                         file_.string(), first_line);
      }
      record_.append(1, '\n').append(*line);
    }
    return true;
  }

  void add_record() {
    while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
    if (fields_.empty()) return;
    rejoin_path();
    std::string path = dialect_.path_column < fields_.size() ? fields_[dialect_.path_column] : "";
    dialect_.tidy(path);
    if (is_litter(std::string_view(path).substr(path.rfind('/') + 1), false)) return;
    // Titles, headers, comments and totals have no path. While every path so far has had an image's
    // extension, one without must exist to count.
    const bool is_plain =
        !path.starts_with('#') && (image::format_of_name(path) || has_bare_names_);
    if (path.empty() || (!is_plain && !dialect_.finds(path))) {
      skip_record();
      return;
    }
    has_bare_names_ |= !is_plain && !path.starts_with('#');

    if (listing_.names.size() == 0) start_table();
    listing_.names.append(path);
    if (with_labels_) listing_.labels.append(plain_label(label(path)));
  }

  void skip_record() {
    if (listing_.names.size() == 0) {
      if (fields_.size() >= header_.size() && !fields_[0].starts_with('#')) header_ = fields_;
    } else if (!fields_[0].starts_with('#') && fields_ != header_) {
      skipped_.add(std::to_string(line_));
    }
  }

  // In a list of `path,label` written without quotes, extra delimiters belong to the path.
  void rejoin_path() {
    if (dialect_.path_column > 0 || fields_.size() < 2 || image::format_of_name(fields_[0])) return;
    const auto last = std::ranges::find_if(fields_, image::format_of_name);
    if (last == fields_.end() || dialect_.finds(fields_[0])) return;
    const std::string_view line = record_;
    const size_t end = line.find(*last);
    if (end == std::string_view::npos) return;
    fields_[0] = trim(line.substr(0, end + last->size()));
    fields_.erase(fields_.begin() + 1, last + 1);
  }

  void start_table() {
    constexpr auto titles =
        std::to_array<std::string_view>({"label", "labels", "class", "category", "target"});
    std::vector<size_t> others;
    for (size_t column = 0; column < std::max(fields_.size(), header_.size()); ++column) {
      if (column == dialect_.path_column) continue;
      const std::string title = column < header_.size() ? lowercase(header_[column]) : "";
      if (label_column_ == no_column && std::ranges::find(titles, title) != titles.end()) {
        label_column_ = column;
      }
      const bool is_filled = column < fields_.size() && !fields_[column].empty();
      const bool is_row_number = column == 0 && !header_.empty() && title.empty();
      if (is_filled && !is_row_number) others.push_back(column);
    }
    if (label_column_ == no_column && others.size() == 1) label_column_ = others[0];
    if (with_labels_ && label_column_ == no_column && !others.empty()) {
      throw InputError(
          "{}:{}: {} columns could hold the label; add a header line that calls one `label`",
          file_.string(), line_, others.size());
    }
  }

  const std::string& label(const std::string& path) const {
    if (label_column_ >= fields_.size() || fields_[label_column_].empty()) {
      throw InputError("{}:{}: {} has no label; write each line as `path,label`", file_.string(),
                       line_, path);
    }
    return fields_[label_column_];
  }

  fs::path file_;
  bool with_labels_;
  LineReader lines_;
  std::vector<std::string> sample_;
  Dialect dialect_;
  size_t line_ = 0;
  std::string record_;
  Fields fields_;
  Fields header_;
  size_t label_column_ = no_column;
  bool has_bare_names_ = false;
  Examples skipped_;
  Listing listing_;
};

}  // namespace

Listing read_path_list(const fs::path& file, bool with_labels) {
  return ListReader(file, with_labels).finish();
}

}  // namespace swav::dataset

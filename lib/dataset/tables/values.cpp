#include "dataset/tables/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <ranges>

#include "base/hash.h"
#include "base/text.h"
#include "base/url.h"
#include "dataset/sources/source.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/cells.h"
#include "dataset/tables/labels.h"
#include "dataset/volumes.h"

namespace swav::dataset {
namespace {

constexpr int64_t max_values = int64_t{1} << 30;

Values allocate(std::vector<std::string> names, int64_t rows, float filler) {
  if (rows * std::ssize(names) > max_values)
    throw InputError("{} targets for each of {} are over the limit of {} in all; use fewer",
                     names.size(), count_of(rows, "image"), with_commas(max_values));
  Values values;
  values.numbers.assign(rows * names.size(), filler);
  values.names = std::move(names);
  return values;
}

// Beside 0 and 1, -1 is unknown, as in CheXpert. Beside 1 alone it is absent, as in CelebA. Where
// nothing else is absent, an empty cell is.
Values from_marks(Cells& cells) {
  Values values = allocate(cells.titles, cells.rows(), NAN);
  for (int64_t i = 0; i < std::ssize(values.numbers); ++i) {
    const int64_t row = i / std::ssize(cells.titles);
    const size_t column = i % cells.titles.size();
    const std::optional<float> mark = mark_in(cells.columns[column][row]);
    if (!mark)
      cells.refuse(
          column, row,
          "is neither 1 nor 0; correct or empty it, or name the target columns in method.columns");
    values.numbers[i] = *mark;
  }
  const bool has_zeros = std::ranges::count(values.numbers, 0) > 0;
  const bool has_minus_ones = std::ranges::count(values.numbers, -1) > 0;
  if (!has_zeros && !has_minus_ones) {
    cells.listing.notes.push_back(
        fmt::format("{} has no 0, so its empty cells count as absent", cells.file.string()));
    for (int64_t i = 0; i < std::ssize(values.numbers); ++i) {
      const int64_t row = i / std::ssize(cells.titles);
      if (cells.columns[i % cells.titles.size()][row].empty()) values.numbers[i] = 0;
    }
  }
  if (has_minus_ones)
    cells.listing.notes.push_back(fmt::format("-1 in {} counts as {}", cells.file.string(),
                                              has_zeros ? "unknown" : "absent"));
  std::ranges::replace(values.numbers, -1, has_zeros ? NAN : 0);
  return values;
}

Values from_tags(const Cells& cells) {
  const NameList& column = cells.columns[0];
  const std::string_view separators = tag_separators(cells);
  std::map<std::string, std::string> spellings;  // the first of each
  for (int64_t row = 0; row < cells.rows(); ++row) {
    if (is_missing_label(column[row])) continue;
    for (const std::string& tag : tags_in(cells, row, separators))
      spellings.emplace(fold(tag), tag);
  }
  std::vector<std::string> names;
  std::map<std::string, size_t> places;
  for (const auto& [key, tag] : spellings) {
    places[key] = names.size();
    names.push_back(tag);
  }
  Values values = allocate(names, cells.rows(), 0);
  for (int64_t row = 0; row < cells.rows() && !names.empty(); ++row) {
    float* own = &values.numbers[row * names.size()];
    if (is_missing_label(column[row])) {
      if (!column[row].empty()) std::fill_n(own, names.size(), NAN);
      continue;
    }
    for (const std::string& tag : tags_in(cells, row, separators)) own[places.at(fold(tag))] = 1;
  }
  return values;
}

// Each CLASS_SPLIT.txt beside SPLIT.txt has 1, -1, or 0 for only difficult objects.
Values from_voc(const fs::path& list, const Listing& listing) {
  std::map<std::string, fs::path> files;
  const std::string ending = '_' + list.filename().string();
  const fs::path folder = absolute_path(list).parent_path();
  for (const auto& [name, kind, is_link] : storage::list(folder).entries) {
    if (name.ends_with(ending)) files[name.substr(0, name.size() - ending.size())] = folder / name;
  }
  if (files.empty())
    throw InputError("{} has no files such as CLASS{} beside it; give a table of labels",
                     list.string(), ending);
  std::unordered_map<std::string, int64_t> rows;
  for (int64_t row = 0; row < listing.names.size(); ++row)
    rows[fs::path(listing.names[row]).replace_extension()] = row;
  const auto names = std::views::keys(files);
  Values values = allocate({names.begin(), names.end()}, listing.names.size(), NAN);
  for (size_t column = 0; column < names.size(); ++column) {
    LineReader lines(files.at(values.names[column]));
    while (const auto line = lines.next()) {
      const auto [stem, mark] = split_voc_line(*line);
      if (rows.contains(stem) && mark.ends_with('1'))
        values.numbers[rows.at(stem) * names.size() + column] = mark == "1" ? 1 : 0;
    }
  }
  return values;
}

// A class that the table lacks gets `filler`.
Values in_order_of(const std::vector<std::string>& known, const Values& own, float filler,
                   const fs::path& file, Listing& listing) {
  Values values = allocate(known, listing.names.size(), filler);
  NameSample unknown;
  std::unordered_map<std::string, size_t> places;
  for (const std::string& name : known) places.emplace(fold(name), &name - known.data());
  for (size_t column = 0; column < own.names.size(); ++column) {
    const auto found = places.find(fold(own.names[column]));
    if (found == places.end()) unknown.add(own.names[column]);
    for (int64_t row = 0; found != places.end() && row < listing.names.size(); ++row)
      values.numbers[row * known.size() + found->second] = own.row(row)[column];
  }
  unknown.note(listing.notes, "left out the classes of {} that the training set lacks: {}",
               file.string());
  return values;
}

ImageSet with_values(const fs::path& file, Listing listing, Values values) {
  const ImageSet all = ImageSet(file, with_named_slices(std::move(listing))).with_slices();
  if (!all.listing().origins.empty()) {
    std::vector<float> numbers;
    for (const Origin& origin : all.listing().origins)
      std::ranges::copy(values.row(origin.listed), std::back_inserter(numbers));
    values.numbers = std::move(numbers);
  }
  std::vector<int64_t> kept;
  NameSample blank;
  for (int64_t image = 0; image < all.size(); ++image) {
    if (std::ranges::all_of(values.row(image), [](float value) { return std::isnan(value); })) {
      blank.add(all.name(image));
    } else {
      kept.push_back(image);
    }
  }
  if (kept.empty()) throw InputError("no row of {} has a target; check its columns", file.string());
  std::vector<std::string> notes;
  blank.note(notes, "left out {} with no target: {}", blank.counted("image"));
  const int64_t unknown =
      std::ranges::count_if(values.numbers, [](float value) { return std::isnan(value); }) -
      blank.count() * std::ssize(values.names);
  if (unknown > 0)
    notes.push_back(fmt::format("{} has {}, which are ignored", file.string(),
                                count_of(unknown, "unknown target")));
  return all.subset(kept).with_targets(std::make_shared<Values>(std::move(values)), notes);
}

}  // namespace

void Values::write(int64_t entry, const image::Decoded& /*source*/,
                   const image::Geometry& /*geometry*/, uint8_t* out) const {
  std::memcpy(out, row(entry).data(), row(entry).size_bytes());
}

uint64_t Values::fingerprint() const {
  return hash({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(float)});
}

ImageSet open_numbers(const fs::path& table, const std::vector<std::string>& columns) {
  Cells cells = read_cells(table, columns);
  if (columns.empty()) drop_text_columns(cells);
  check_separators(cells);
  Values values = allocate(cells.titles, cells.rows(), NAN);
  for (size_t column = 0; column < cells.titles.size(); ++column) {
    for (int64_t row = 0; row < cells.rows(); ++row)
      values.numbers[row * cells.titles.size() + column] = number_in(cells, column, row);
  }
  return with_values(table, std::move(cells.listing), std::move(values));
}

ImageSet open_tags(const fs::path& table, const std::vector<std::string>& columns,
                   const std::vector<std::string>& known) {
  const bool is_voc = is_voc_list(table);
  Cells cells = is_voc ? Cells{.listing = list_voc(table)} : read_cells(table, columns);
  if (columns.empty()) drop_text_columns(cells);
  bool has_tags = false;
  for (int64_t row = 0; cells.columns.size() == 1 && row < cells.rows() && !has_tags; ++row)
    has_tags = !mark_in(cells.columns[0][row]);
  Values values = [&] {
    if (is_voc) return from_voc(table, cells.listing);
    return has_tags ? from_tags(cells) : from_marks(cells);
  }();
  if (!known.empty()) values = in_order_of(known, values, has_tags ? 0 : NAN, table, cells.listing);
  return with_values(table, std::move(cells.listing), std::move(values));
}

}  // namespace swav::dataset

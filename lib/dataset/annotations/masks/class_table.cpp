// The text files that name a mask's classes, as annotation tools and people write them.

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/annotations/masks/mask_code.h"
#include "dataset/tables/labels.h"
#include "image/drawing.h"

namespace swav::dataset {
namespace {

constexpr std::string_view class_separators = ",;:|\t \"()[]";

void require_few_classes(size_t classes, const fs::path& file) {
  if (classes <= image::no_class) return;
  throw InputError("{} has over the limit of {} classes; check that it is a table of classes",
                   file.string(), image::no_class);
}

// What a header says of a line's numbers: r, g, b, a for alpha, and v for the value. Empty unless
// it has the three colours.
std::string order_in_header(std::string_view line) {
  std::string order;
  for (const std::string& word : split_words(lowercase(line), class_separators)) {
    if (word == "bgr" || word.ends_with("_bgr")) order += "bgr";
    for (const std::string_view colour : {"red", "green", "blue", "alpha"}) {
      if (word == colour || word == colour.substr(0, 1)) order += colour[0];
    }
    if (word.ends_with("id") || is_one_of(word, {"value", "index", "idx"})) order += 'v';
  }
  return std::ranges::all_of(std::string_view("rgb"),
                             [&](char c) { return std::ranges::count(order, c) == 1; })
             ? order
             : "";
}

struct ClassLine {
  std::vector<std::string> words;
  std::vector<int> numbers;
  std::optional<MaskValue> colour;

  // With `names_end_in_numbers`, "Grade 1" is a name.
  ClassLine(std::string_view line, bool names_end_in_numbers, std::string order) {
    const std::vector<std::string> all = split_words(line, class_separators);
    const auto count = std::ranges::count_if(
        all, [](const std::string& word) { return parse_int(plain_number(word)).has_value(); });
    // GDAL's and QGIS's colour maps
    if (order.empty() && count == 5 && parse_int(plain_number(all.at(4)))) order = "vrgba";
    bool has_spare = order.empty() ? count % 3 == 2 || (names_end_in_numbers && count % 3 == 1)
                                   : count > std::ssize(order);
    for (const std::string& word : all) {
      const std::optional<int> number = parse_int(plain_number(word));
      if (number && (words.empty() || !std::exchange(has_spare, false))) {
        numbers.push_back(*number);
      } else if (const auto rgb = image::parse_colour(word)) {
        colour = std::apply(mask_value, *rgb);
      } else {
        words.push_back(word);
      }
    }
    if (numbers.size() < 3) return;
    if (order.empty() || order.size() > numbers.size()) order = "rgb";
    order.insert(0, numbers.size() - order.size(), 'v');
    const auto level = [&](char part) { return numbers[order.find(part)] & 255; };
    colour = mask_value(level('r'), level('g'), level('b'));
    const size_t value = order.find('v');
    numbers = value == std::string::npos ? std::vector<int>() : std::vector{numbers[value]};
  }

  bool has_value() const { return colour || !numbers.empty(); }
  std::string name() const { return fmt::to_string(fmt::join(words, " ")); }
};

// A header that has a column of names. Below it, text in the other columns is no part of a name.
struct NamedColumns {
  char delimiter;
  size_t name_column;
  std::optional<std::pair<size_t, bool>> first_shape;

  static std::optional<NamedColumns> in_header(std::string_view line) {
    for (const char each : {'\t', ';', ',', '|'}) {
      Fields fields;
      if (!split_fields(line, each, fields) || fields.size() < 2) continue;
      std::ranges::transform(fields, fields.begin(), class_key);
      for (const char* title : {"name", "class name", "class", "label", "category"}) {
        if (const auto found = std::ranges::find(fields, title); found != fields.end())
          return NamedColumns{each, static_cast<size_t>(found - fields.begin())};
      }
    }
    return std::nullopt;
  }

  // Nothing for a total. Throws InputError if it has other numbers than the first row.
  std::optional<ClassLine> read(std::string_view line, const std::string& order,
                                const fs::path& file) {
    Fields fields;
    split_fields(line, delimiter, fields);
    fields.resize(std::max(fields.size(), name_column + 1));
    const std::string name = parse_int(fields[name_column]) ? "" : fields[name_column];
    if (name.empty()) return ClassLine(line, false, order);
    if (std::ranges::any_of(fields,
                            [](const std::string& field) { return fold(field) == "total"; }))
      return std::nullopt;
    std::string values;
    for (size_t column = 0; column < fields.size(); ++column) {
      const std::string field = fold(fields[column]);
      const ClassLine cell(field, false, "");
      if (column != name_column && (cell.colour || cell.words.empty())) values += field + ' ';
    }
    ClassLine own(values, false, order);
    own.words = {name};
    if (!own.has_value() || names_void(name)) return own;
    const std::pair shape(own.numbers.size(), own.colour.has_value());
    if (first_shape.value_or(shape) != shape)
      throw InputError(
          "{}: `{}` and the first class have different numbers of values; correct or fill in their "
          "cells",
          file.string(), excerpt(line));
    first_shape = shape;
    return own;
  }
};

std::vector<ClassLine> read_class_lines(const fs::path& file, bool names_end_in_numbers) {
  std::vector<ClassLine> lines;
  LineReader reader(file);
  std::string order;
  std::optional<NamedColumns> columns;
  while (const auto line = reader.next()) {
    const std::optional<ClassLine> read =
        columns ? columns->read(*line, order, file) : ClassLine(*line, names_end_in_numbers, order);
    if (!read) continue;
    const ClassLine& own = *read;
    if (!own.has_value() && !order_in_header(*line).empty()) order = order_in_header(*line);
    if (!columns && !own.has_value()) {
      columns = NamedColumns::in_header(*line);
      if (columns) continue;
    }
    // In labelme's list, this comes before the class 0.
    if (!own.has_value() && own.name() == "__ignore__") continue;
    const bool is_comment = trim(*line).starts_with('#') && !own.colour;
    if (!is_comment && (own.has_value() || !own.words.empty())) lines.push_back(own);
    require_few_classes(lines.size() / 2, file);
  }
  return lines;
}

// Names that would otherwise repeat have the numbers as parts of them.
bool has_numbered_names(const std::vector<ClassLine>& lines) {
  std::set<std::string> names;
  return std::ranges::any_of(lines, [&](const ClassLine& line) {
    return !line.words.empty() && !names_void(line.name()) && !names.insert(line.name()).second;
  });
}

}  // namespace

bool names_void(const std::string& name) {
  return is_one_of(fold(name), {"void", "__ignore__", "ignore", "unlabelled", "unlabeled"});
}

MaskCode MaskCode::from_table(const fs::path& file, std::optional<int64_t> ignore) {
  std::vector<ClassLine> lines = read_class_lines(file, /*names_end_in_numbers=*/false);
  if (has_numbered_names(lines)) lines = read_class_lines(file, /*names_end_in_numbers=*/true);
  // Where most lines have values, one without is a title or a header.
  if (2 * std::ranges::count_if(lines, &ClassLine::has_value) >= std::ssize(lines))
    std::erase_if(lines, std::not_fn(&ClassLine::has_value));
  MaskCode code;
  code.by_colour = std::ranges::all_of(
      lines, [](const ClassLine& line) { return line.colour && line.numbers.empty(); });
  for (int64_t place = 0; const ClassLine& line : lines) {
    const MaskValue plain = line.numbers.empty() ? place : line.numbers[0];
    ++place;
    const std::string name =
        line.words.empty() ? value_name(line.colour.value_or(plain)) : line.name();
    auto number = std::ranges::find(code.classes, name) - code.classes.begin();
    if (names_void(name) || plain == ignore) {
      number = image::no_class;
    } else if (number == std::ssize(code.classes)) {
      code.classes.push_back(name);
    }
    require_few_classes(code.classes.size(), file);
    if (line.colour) code.numbers[*line.colour] = static_cast<int>(number);
    code.numbers.emplace(plain, number);
  }
  if (code.classes.empty())
    throw InputError("{} names no class; write one on each line", file.string());
  if (ignore) code.numbers.emplace(*ignore, image::no_class);
  return code;
}

}  // namespace swav::dataset

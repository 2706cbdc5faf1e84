#include "dataset/mask_code.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/labels.h"
#include "image/drawing.h"

namespace swav::dataset {
namespace {

constexpr int64_t masks_to_tell_a_stray = 10;

// A value that one mask of many has, well above all others, is a slip.
void drop_strays(std::vector<MaskValue>& values, const ValueCounts& counts, int64_t masks) {
  while (masks >= masks_to_tell_a_stray && values.size() > 2 &&
         counts.at(values.back()).masks == 1 && values.back() > values[values.size() - 2] + 1)
    values.pop_back();
}

struct ClassLine {
  std::vector<std::string> words;
  std::vector<int> numbers;
  std::optional<MaskValue> colour;

  // With `names_end_in_numbers`, "Grade 1" is a name.
  ClassLine(std::string_view line, bool names_end_in_numbers) {
    const std::vector<std::string> all = split_words(line, ",;:\t \"()[]");
    const auto count = std::ranges::count_if(
        all, [](const std::string& word) { return parse_int(plain_number(word)).has_value(); });
    bool has_spare = count % 3 == 2 || (names_end_in_numbers && count % 3 == 1);
    for (const std::string& word : all) {
      int rgb = 0;
      const std::optional<int> number = parse_int(plain_number(word));
      if (number && (words.empty() || !std::exchange(has_spare, false))) {
        numbers.push_back(*number);
      } else if (word.size() == 7 && word[0] == '#' &&
                 std::from_chars(&word[1], &word[7], rgb, 16).ptr == &word[7]) {
        colour = mask_value(rgb >> 16 & 255, rgb >> 8 & 255, rgb & 255);
      } else {
        words.push_back(word);
      }
    }
    if (numbers.size() < 3) return;
    const auto rgb = std::span(numbers).last(3);
    colour = mask_value(rgb[0] & 255, rgb[1] & 255, rgb[2] & 255);
    numbers.resize(numbers.size() - 3);
  }

  bool has_value() const { return colour || !numbers.empty(); }
  std::string name() const { return fmt::to_string(fmt::join(words, " ")); }
};

bool names_nothing(const std::string& name) {
  const std::string word = fold(name);
  return word == "void" || word == "ignore" || word == "unlabelled" || word == "unlabeled";
}

bool are_small_numbers(const std::vector<MaskValue>& values) {
  return !values.empty() &&
         values.back() < std::min<int64_t>(4 * std::ssize(values) + 16, image::no_class);
}

void require_room(size_t classes, std::string_view cause) {
  if (classes <= image::no_class) return;
  throw InputError("there are over the limit of {} classes; {}", image::no_class, cause);
}

std::vector<ClassLine> read_class_lines(const fs::path& file, bool names_end_in_numbers) {
  std::vector<ClassLine> lines;
  LineReader reader(file);
  while (const auto line = reader.next()) {
    const ClassLine own(*line, names_end_in_numbers);
    const bool is_comment = trim(*line).starts_with('#') && !own.colour;
    if (!is_comment && (own.has_value() || !own.words.empty())) lines.push_back(own);
    require_room(lines.size() / 2, "check that it is a table of classes: " + file.string());
  }
  return lines;
}

// Names that would otherwise repeat have the numbers as parts of them.
bool has_numbered_names(const std::vector<ClassLine>& lines) {
  std::set<std::string> names;
  return std::ranges::any_of(lines, [&](const ClassLine& line) {
    return !line.words.empty() && !names_nothing(line.name()) && !names.insert(line.name()).second;
  });
}

}  // namespace

MaskValue mask_value(int red, int green, int blue) {
  return red == green && green == blue ? red : colour_bit | red << 16 | green << 8 | blue;
}

std::string describe(MaskValue value) {
  return value >= colour_bit ? fmt::format("#{:06x}", value - colour_bit) : std::to_string(value);
}

MaskCode MaskCode::infer(const ValueCounts& counts, int64_t masks, std::optional<int64_t> ignore) {
  std::vector<MaskValue> values;
  for (const MaskValue value : std::views::keys(counts)) values.push_back(value);
  MaskCode code;
  if (is_black_and_white(counts, ignore)) return black_and_white({"0", "255"});
  const auto leave_out = [&](MaskValue value) {
    std::erase(values, value);
    code.numbers[value] = image::no_class;
  };
  while (!values.empty() && values[0] < 0) leave_out(values[0]);
  const bool has_white = std::erase(values, 255) > 0;
  drop_strays(values, counts, masks);
  // White is void beside classes' numbers, and a class among other shades and colours.
  const bool is_white_void =
      ignore == 255 && (values.empty() || (are_small_numbers(values) && values.back() > 0));
  if (has_white && !is_white_void) values.insert(std::ranges::lower_bound(values, 255), 255);
  if (ignore && (ignore != 255 || is_white_void || !has_white)) leave_out(*ignore);
  require_room(
      values.size(),
      "masks that were saved as JPEG, or resized smoothly, have values between their classes'");
  if (are_small_numbers(values)) {
    values.resize(values.back() + 1);
    std::ranges::copy(std::views::iota(MaskValue{0}, std::ssize(values)), values.begin());
  }
  for (const MaskValue value : values) {
    code.numbers.emplace(value, code.classes.size());
    code.classes.push_back(describe(value));
  }
  return code;
}

MaskCode MaskCode::from_table(const fs::path& file, std::optional<int64_t> ignore) {
  std::vector<ClassLine> lines = read_class_lines(file, /*names_end_in_numbers=*/false);
  if (has_numbered_names(lines)) lines = read_class_lines(file, /*names_end_in_numbers=*/true);
  // What has none among lines with values is a title or a header.
  if (2 * std::ranges::count_if(lines, &ClassLine::has_value) >= std::ssize(lines))
    std::erase_if(lines, std::not_fn(&ClassLine::has_value));
  MaskCode code;
  code.has_colours_alone = std::ranges::all_of(
      lines, [](const ClassLine& line) { return line.colour && line.numbers.empty(); });
  for (int64_t place = 0; const ClassLine& line : lines) {
    const MaskValue plain = line.numbers.empty() ? place : line.numbers[0];
    ++place;
    const std::string name =
        line.words.empty() ? describe(line.colour.value_or(plain)) : line.name();
    auto number = std::ranges::find(code.classes, name) - code.classes.begin();
    if (names_nothing(name) || plain == ignore) {
      number = image::no_class;
    } else if (number == std::ssize(code.classes)) {
      code.classes.push_back(name);
    }
    require_room(code.classes.size(), "shorten " + file.string());
    if (line.colour) code.numbers[*line.colour] = static_cast<int>(number);
    code.numbers.emplace(plain, number);
  }
  if (ignore) code.numbers.emplace(*ignore, image::no_class);
  return code;
}

bool MaskCode::is_black_and_white(const ValueCounts& counts, std::optional<int64_t> ignore) {
  constexpr MaskValue blur = 24;
  if (counts.empty() || counts.begin()->first != 0 || counts.rbegin()->first != 255 ||
      ignore.value_or(255) != 255)
    return false;
  int64_t lead = 0;
  for (const auto& [value, count] : counts)
    lead += count.pixels * (value <= blur || value >= 255 - blur ? 1 : -9);
  return counts.size() == 2 || (lead > 0 && std::next(counts.rbegin())->first >= 255 - blur);
}

MaskCode MaskCode::black_and_white(std::vector<std::string> classes) {
  MaskCode code{std::move(classes)};
  for (int value = 0; value <= 255; ++value) code.numbers[value] = value / 128;
  return code;
}

MaskCode MaskCode::cityscapes() {
  MaskCode code{{"road", "sidewalk", "building", "wall", "fence", "pole", "traffic light",
                 "traffic sign", "vegetation", "terrain", "sky", "person", "rider", "car", "truck",
                 "bus", "train", "motorcycle", "bicycle"}};
  for (int id = 0; id <= 34; ++id) code.numbers[id] = image::no_class;
  code.numbers[255] = image::no_class;
  for (int number = 0;
       const int id : {7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33})
    code.numbers[id] = number++;
  return code;
}

std::string MaskCode::text() const {
  std::string words;
  for (const auto& [value, number] : numbers) words += fmt::format("{} {} ", value, number);
  return has_colours_alone ? words + "colours" : words;
}

MaskCode MaskCode::parse(std::string_view text, std::vector<std::string> classes) {
  MaskCode code{std::move(classes)};
  const std::vector<std::string> words = split_words(text, " ");
  code.has_colours_alone = text.ends_with("colours");
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const int number = parse_int(words[i + 1]).value_or(-1);
    code.numbers[std::strtoll(words[i].c_str(), nullptr, 10)] =
        number >= 0 && number < std::ssize(code.classes) ? number : image::no_class;
  }
  return code;
}

}  // namespace swav::dataset

#include "dataset/mask_code.h"

#include <algorithm>
#include <charconv>
#include <ranges>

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

  explicit ClassLine(std::string_view line) {
    for (const std::string& word : split_words(line, ",;:\t \"()[]")) {
      int rgb = 0;
      if (const std::optional<int> number = parse_int(word)) {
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

void require_room(size_t classes, std::string_view cause) {
  if (classes <= image::no_class) return;
  throw InputError("there are over the limit of {} classes; {}", image::no_class, cause);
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
  // Masks of two classes are black and white, and white is also a colour among others.
  const bool is_white_a_class =
      ignore == 255 && ((values.size() == 2 && values[0] == 0) || values.back() >= colour_bit);
  if (ignore && !is_white_a_class) {
    std::erase(values, *ignore);
    code.numbers[*ignore] = image::no_class;
  }
  drop_strays(values, counts, masks);
  require_room(
      values.size(),
      "masks that were saved as JPEG, or resized smoothly, have values between their classes'");
  const bool are_numbers =
      !values.empty() && values[0] >= 0 &&
      values.back() < std::min<int64_t>(4 * std::ssize(values) + 16, image::no_class);
  if (are_numbers) {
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
  std::vector<ClassLine> lines;
  LineReader reader(file);
  while (const auto line = reader.next()) {
    if (const ClassLine own(*line); own.has_value() || !own.words.empty()) lines.push_back(own);
    require_room(lines.size() / 2, "check that it is a table of classes: " + file.string());
  }
  // What has none among lines with values is a title or a header.
  if (2 * std::ranges::count_if(lines, &ClassLine::has_value) >= std::ssize(lines))
    std::erase_if(lines, std::not_fn(&ClassLine::has_value));
  MaskCode code;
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
  return words;
}

MaskCode MaskCode::parse(std::string_view text, std::vector<std::string> classes) {
  MaskCode code{std::move(classes)};
  const std::vector<std::string> words = split_words(text, " ");
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const int number = parse_int(words[i + 1]).value_or(-1);
    code.numbers[std::strtoll(words[i].c_str(), nullptr, 10)] =
        number >= 0 && number < std::ssize(code.classes) ? number : image::no_class;
  }
  return code;
}

}  // namespace swav::dataset

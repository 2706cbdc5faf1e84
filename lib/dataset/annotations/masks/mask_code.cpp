#include "dataset/annotations/masks/mask_code.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "dataset/tables/csv.h"
#include "image/drawing.h"

namespace swav::dataset {
namespace {

constexpr int64_t min_masks_for_outlier = 10;

// A value that one mask of many has, well above all others, is a mistake.
void drop_outliers(std::vector<MaskValue>& values, const ValueCounts& counts, int64_t masks) {
  while (masks >= min_masks_for_outlier && values.size() > 2 &&
         counts.at(values.back()).masks == 1 && values.back() > values[values.size() - 2] + 1)
    values.pop_back();
}

std::string pairs_text(const auto& pairs) {
  std::string words;
  for (const auto& [key, value] : pairs) words += fmt::format("{} {} ", key, value);
  return words;
}

}  // namespace

MaskValue mask_value(int red, int green, int blue) {
  return red == green && green == blue ? red : colour_bit | red << 16 | green << 8 | blue;
}

std::string value_name(MaskValue value) {
  return value >= colour_bit ? fmt::format("#{:06x}", value - colour_bit) : std::to_string(value);
}

bool are_small_numbers(const std::vector<MaskValue>& values) {
  return !values.empty() &&
         values.back() < std::min<int64_t>(4 * std::ssize(values) + 16, image::no_class);
}

std::optional<int> MaskCode::number_of(MaskValue value) const {
  auto found = numbers.find(value);
  if (found == numbers.end() && value > 0) found = numbers.find(other_values);
  return found == numbers.end() ? std::nullopt : std::optional(found->second);
}

MaskCode MaskCode::infer(const ValueCounts& counts, int64_t masks, std::optional<int64_t> ignore,
                         const std::set<MaskValue>& no_data) {
  std::vector<MaskValue> values;
  for (const auto& [value, count] : counts) values.push_back(value);
  MaskCode code;
  if (is_black_and_white(counts, ignore)) code = black_and_white({"0", "255"});
  for (const MaskValue value : no_data) code.numbers[value] = image::no_class;
  if (!code.classes.empty()) return code;
  const auto leave_out = [&](MaskValue value) {
    std::erase(values, value);
    code.numbers[value] = image::no_class;
  };
  while (!values.empty() && values[0] < 0) leave_out(values[0]);
  const bool has_white = std::erase(values, 255) > 0;
  drop_outliers(values, counts, masks);
  // White is void beside classes' numbers, and a class among other shades and colours.
  const bool is_white_void =
      ignore == 255 && (values.empty() || (are_small_numbers(values) && values.back() > 0));
  if (has_white && !is_white_void) values.insert(std::ranges::lower_bound(values, 255), 255);
  if (ignore && (ignore != 255 || is_white_void || !has_white)) leave_out(*ignore);
  if (values.size() > image::no_class) {
    throw InputError(
        "the masks have more values than the limit of {} classes; if each object has its own, set "
        "method.mask_ids=instances, and if they were saved as JPEG or resized smoothly, save them "
        "again without loss",
        image::no_class);
  }
  if (are_small_numbers(values)) {
    values.resize(values.back() + 1);
    std::iota(values.begin(), values.end(), 0);
  }
  for (const MaskValue value : values) {
    if (no_data.contains(value)) continue;
    code.numbers.emplace(value, code.classes.size());
    code.classes.push_back(value_name(value));
  }
  return code;
}

bool MaskCode::is_black_and_white(const ValueCounts& counts, std::optional<int64_t> ignore) {
  constexpr MaskValue blur = 24;
  if (counts.empty() || counts.begin()->first != 0 || counts.rbegin()->first != 255 ||
      ignore.value_or(255) != 255)
    return false;
  int64_t lead = 0;
  int64_t light = 0;
  int64_t grey_regions = 0;
  for (const auto& [value, count] : counts) {
    lead += count.pixels * (value <= blur || value >= 255 - blur ? 1 : -9);
    light += value > blur ? count.pixels : 0;
    grey_regions += value > 2 * blur && value < 255 - 2 * blur ? count.nearly_inner : 0;
  }
  if (50 * grey_regions > light) return false;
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

std::string MaskCode::text() const { return pairs_text(numbers) + (by_colour ? "colours" : ""); }

std::string MaskCode::palette_text() const { return pairs_text(palette); }

MaskCode MaskCode::parse(std::string_view text, std::vector<std::string> classes,
                         std::string_view palette) {
  MaskCode code{std::move(classes)};
  const std::vector<std::string> colours = split_words(palette, " ");
  for (size_t i = 0; i + 1 < colours.size(); i += 2)
    code.palette[parse_int(colours[i]).value_or(0)] =
        std::strtoll(colours[i + 1].c_str(), nullptr, 10);
  const std::vector<std::string> words = split_words(text, " ");
  code.by_colour = text.ends_with("colours");
  for (size_t i = 0; i + 1 < words.size(); i += 2) {
    const int number = parse_int(words[i + 1]).value_or(-1);
    code.numbers[std::strtoll(words[i].c_str(), nullptr, 10)] =
        number >= 0 && number < std::ssize(code.classes) ? number : image::no_class;
  }
  return code;
}

}  // namespace swav::dataset

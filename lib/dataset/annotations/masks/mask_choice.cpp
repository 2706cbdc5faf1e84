// Which class each value in a set of masks stands for.

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/annotations/masks/mask_stats.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"
#include "image/drawing.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int64_t min_blurred_values = 16;
constexpr size_t min_object_counts = 4;  // Classes that lie one in another are seldom so many.

std::string file_with(const ValueCount& count, const MaskFiles& masks) {
  return fs::path(masks.files.name(masks.of_image[count.first])).filename();
}

bool has_only(const ValueCounts& counts, const std::function<bool(MaskValue)>& holds) {
  return std::ranges::all_of(std::views::keys(counts), holds);
}

// One class and the background, as 1 or as 255.
void adapt_binary(MaskCode& code, const ValueCounts& counts, std::optional<int64_t> ignore) {
  if (code.classes.size() != 2 || !code.numbers.contains(0) || !code.numbers.contains(1)) return;
  const auto number_of_white = code.numbers.find(255);
  const bool is_white = number_of_white != code.numbers.end() && number_of_white->second == 1;
  if (is_white && has_only(counts, [](MaskValue value) { return value == 0 || value == 1; })) {
    code.numbers[1] = 1;
  } else if (code.numbers.at(1) == 1 && MaskCode::is_black_and_white(counts, ignore)) {
    code.numbers = MaskCode::black_and_white({}).numbers;
  }
}

// A set may have the colours that training had, with another palette or none.
MaskCode adapt(MaskCode code, const MaskStats& stats, std::optional<int64_t> ignore) {
  std::map<MaskValue, int> of_colour;
  for (const auto& [index, colour] : code.palette) {
    if (code.numbers.contains(index)) of_colour[colour] = code.numbers.at(index);
  }
  const auto knows_colours = [&](const std::map<MaskValue, int>& numbers) {
    return has_only(stats.colours, [&](MaskValue colour) { return numbers.contains(colour); });
  };
  if (!of_colour.empty() && of_colour.size() == code.palette.size() && knows_colours(of_colour)) {
    code.numbers = of_colour;
    code.by_colour = true;
  } else if (!stats.palette.empty()) {
    const bool has_colours = std::ranges::any_of(
        stats.colours, [](const auto& each) { return each.first >= colour_bit; });
    // Black alone, or black and white, would be among the numbers of nearly any code.
    const bool is_distinctive =
        has_colours || code.numbers.size() > 255 || stats.colours.size() > 2;
    code.by_colour |= stats.needs_colours() || (is_distinctive && knows_colours(code.numbers));
  }
  if (!code.by_colour || of_colour.empty())
    adapt_binary(code, code.by_colour ? stats.colours : stats.values, ignore);
  return code;
}

// Unless that would leave one class, as when GDAL was told that the background is no data.
std::set<MaskValue> leave_out_no_data(ValueCounts& counts, const MaskStats& stats,
                                      std::vector<std::string>& notes) {
  std::set<MaskValue> missing;
  for (const MaskValue value : stats.no_data) {
    if (counts.size() <= 2 || counts.erase(value) == 0) continue;
    missing.insert(value);
    notes.push_back(fmt::format(
        "the masks declare {} as no data, so it is ignored; with method.ignore: null it is a class",
        value));
  }
  return missing;
}

void refuse_blurred(const ValueCounts& counts, const MaskFiles& masks) {
  const int64_t on_edges = std::ranges::count_if(
      counts, [](const auto& each) { return 20 * each.second.inner < each.second.pixels; });
  const bool is_lossy = image::has_extension(masks.files.name(0), " jpg jpeg ");
  if (on_edges < (is_lossy ? 1 : min_blurred_values) || 2 * on_edges < std::ssize(counts)) return;
  throw InputError(
      "the masks in {} have {} values, most of them only along edges, as after JPEG or smooth "
      "resizing; save them as PNG and resize them with nearest neighbours, or name the true values "
      "in method.class_table",
      masks.files.source().string(), counts.size());
}

bool look_alike(MaskValue one, MaskValue other) {
  constexpr MaskValue least_contrast = 32;
  const auto channel = [](MaskValue value, int shift) {
    return value < colour_bit ? value : (value >> shift) & 255;
  };
  return std::ranges::all_of(std::array{0, 8, 16}, [&](int shift) {
    return std::abs(channel(one, shift) - channel(other, shift)) < least_contrast;
  });
}

// Painting leaves a few specks of other shades. A rare class differs from them: it has a colour of
// its own, or regions, or a number among other small numbers.
void leave_out_specks(ValueCounts& counts, int64_t masks) {
  constexpr int64_t least_class_pixels = 4;
  constexpr size_t most_compared = 4096;  // So many values are refused anyway.
  if (counts.size() > most_compared) return;
  ValueCounts classes = counts;
  std::erase_if(classes, [&](const auto& each) {
    const ValueCount& own = each.second;
    const auto resembles = [&](const auto& other) {
      return other.second.pixels > 1000 * own.pixels && look_alike(each.first, other.first);
    };
    return 20 * own.masks <= masks && !own.has_regions() &&
           (own.pixels < least_class_pixels || std::ranges::any_of(counts, resembles));
  });
  std::vector<MaskValue> values;
  std::ranges::remove_copy(std::views::keys(classes), std::back_inserter(values), 255);
  // Beside black and white, dark specks would pass for the classes, and white for void.
  const bool is_binary = classes.size() == 2 && classes.contains(255) && !counts.contains(1);
  if (is_binary || !are_small_numbers(values)) counts = std::move(classes);
}

void refuse_two_spellings(const ValueCounts& counts, const MaskStats& stats) {
  if (counts.size() != 3 || !counts.contains(1) || !counts.contains(255) ||
      stats.masks_of_one_and_white > 0)
    return;
  throw InputError(
      "the mask {} has 1 and {} has 255, and none has both, so 255 may be the class or void; save "
      "them alike, or name the classes 0 and 1 in method.class_table to ignore 255",
      file_with(counts.at(1), stats.masks), file_with(counts.at(255), stats.masks));
}

// An image may show any of the classes, but its objects are numbered from 1 without a gap.
void refuse_instances(const MaskStats& stats) {
  const std::multiset<int64_t>& counts = stats.counts_from_one;
  const int64_t telling = std::distance(counts.upper_bound(2), counts.end());
  if (std::set(counts.begin(), counts.end()).size() < min_object_counts ||
      50 * stats.masks_with_gaps > telling)
    return;
  throw InputError(
      "the masks in {} seem to number the objects, and not their classes: their values count up "
      "from 1 without a gap, to anything from {} to {}; set method.mask_ids=instances to learn all "
      "objects as one class, or method.mask_ids=plain if each value is a class",
      stats.masks.files.source().string(), *counts.begin(), *counts.rbegin());
}

// A class table may name the background and the objects.
MaskCode code_of_instances(const MaskOptions& options) {
  MaskCode code{{"background", "object"}, {{0, 0}, {1, 1}}};
  if (options.ignore) code.numbers[*options.ignore] = image::no_class;
  if (options.table) code = MaskCode::from_table(*options.table, options.ignore);
  if (code.classes.size() != 2)
    throw InputError(
        "with method.mask_ids=instances, method.class_table must name the background and one class "
        "of objects, but it names {}; change it, or set it to null",
        fmt::join(code.classes, ", "));
  code.numbers[other_values] = 1;
  return code;
}

// CVAT gives that name to masks of any classes, and lists those above them.
bool has_cityscapes_ids(const MaskFiles& masks) {
  constexpr int levels_to_the_list = 4;
  fs::path place = masks.files.name(0);
  if (!lowercase(place.stem().native()).ends_with("_labelids")) return false;
  for (int level = 0; level < levels_to_the_list; ++level) {
    place = place.parent_path();
    if (storage::exists(place / "label_colors.txt")) return false;
  }
  return true;
}

MaskCode infer_code(const MaskOptions& options, const MaskStats& stats,
                    std::vector<std::string>& notes) {
  if (options.ids == MaskOptions::Ids::cityscapes ||
      (options.ids == MaskOptions::Ids::automatic && has_cityscapes_ids(stats.masks)))
    return MaskCode::cityscapes();
  const bool needs_colours = stats.needs_colours();
  ValueCounts counts = needs_colours ? stats.colours : stats.values;
  std::set<MaskValue> missing;
  if (options.ignore && !needs_colours) missing = leave_out_no_data(counts, stats, notes);
  if (options.ids == MaskOptions::Ids::automatic && !needs_colours) refuse_instances(stats);
  const bool is_black_and_white = MaskCode::is_black_and_white(counts, options.ignore);
  if (!is_black_and_white) refuse_blurred(counts, stats.masks);
  if (options.ignore == 255) refuse_two_spellings(counts, stats);
  const int64_t masks = std::ranges::count_if(stats.areas, std::identity());
  if (options.ids == MaskOptions::Ids::automatic && !is_black_and_white)
    leave_out_specks(counts, masks);
  MaskCode code = MaskCode::infer(counts, masks, options.ignore, missing);
  code.by_colour = needs_colours;
  return code;
}

MaskCode new_code(const MaskOptions& options, const MaskStats& stats,
                  std::vector<std::string>& notes) {
  const bool has_instances = options.ids == MaskOptions::Ids::instances;
  if (!has_instances && !options.table) return infer_code(options, stats, notes);
  MaskCode code = has_instances ? code_of_instances(options)
                                : MaskCode::from_table(*options.table, options.ignore);
  code.by_colour |= stats.needs_colours();
  if (!code.by_colour) adapt_binary(code, stats.values, options.ignore);
  for (const MaskValue value : stats.no_data) code.numbers.emplace(value, image::no_class);
  return code;
}

}  // namespace

MaskCode choose_code(const MaskOptions& options, const MaskStats& stats,
                     std::vector<std::string>& notes) {
  MaskCode code =
      options.code ? adapt(*options.code, stats, options.ignore) : new_code(options, stats, notes);
  if (!options.code && !code.by_colour)
    code.palette.insert(stats.palette.begin(), stats.palette.end());
  // Where the objects' numbers run that far, 255 is one of them.
  if (code.numbers.contains(other_values) && stats.values.contains(254)) code.numbers.erase(255);
  return code;
}

std::vector<int64_t> count_classes(const MaskCode& code, const MaskStats& stats,
                                   std::vector<std::string>& notes) {
  std::vector<int64_t> pixels(code.classes.size());
  NameSample strays;
  NameSample regions;
  const bool is_lone = std::ranges::count_if(stats.areas, std::identity()) == 1;
  for (const auto& [value, count] : code.by_colour ? stats.colours : stats.values) {
    const std::optional<int> number = code.number_of(value);
    if (number && number != image::no_class) pixels[*number] += count.pixels;
    if (number || value < 0 || stats.no_data.contains(value)) continue;
    const bool is_region = count.has_regions() && (count.masks > 1 || is_lone);
    (is_region ? regions : strays)
        .add(fmt::format("{} ({}, as in {})", value_name(value), count_of(count.pixels, "pixel"),
                         file_with(count, stats.masks)));
  }
  const std::string folder = stats.masks.files.source().string();
  if (regions.count() > 0)
    throw InputError(
        "the masks in {} have regions of values that are not classes: {}; save them as the "
        "training masks are, or name them in method.class_table, as `void` to ignore them",
        folder, regions.text());
  if (std::ranges::none_of(pixels, std::identity()))
    throw InputError(
        "no pixel of the masks in {} has a class{}{}; check method.ignore and method.class_table",
        folder, strays.count() > 0 ? ", only values such as " : "", strays.text());
  strays.note(notes,
              "these values of the masks in {} are unknown, and ignored: {}; method.class_table "
              "can name them",
              folder);
  return pixels;
}

}  // namespace swav::dataset

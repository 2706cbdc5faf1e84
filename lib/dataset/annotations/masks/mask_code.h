#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"

namespace swav::dataset {

// A mask's pixel: a grey level or a palette's index, or with this bit, 0xRRGGBB.
using MaskValue = int64_t;
constexpr MaskValue colour_bit = MaskValue{1} << 40;
// In a MaskCode, every value over 0 that has no entry of its own. No pixel has it.
constexpr MaskValue other_values = colour_bit - 1;

MaskValue mask_value(int red, int green, int blue);  // Equal channels mean grey.
std::string value_name(MaskValue value);

// Whether these sorted values are the numbers of classes, and not shades.
bool are_small_numbers(const std::vector<MaskValue>& values);

// Whether a class's name says that its pixels are ignored.
bool names_void(const std::string& name);

struct ValueCount {
  int64_t pixels = 0;
  int64_t masks = 0;
  int64_t first = 0;  // of those
  int64_t inner = 0;  // about as many of the pixels as lie inside a region, and not on an edge
  int64_t nearly_inner = 0;  // likewise, if a region may vary by as much as JPEG leaves

  bool has_regions() const { return 10 * inner > pixels; }
};
using ValueCounts = std::map<MaskValue, ValueCount>;

// Which class each value stands for.
struct MaskCode {
  std::vector<std::string> classes;
  std::map<MaskValue, int> numbers;  // image::no_class if ignored

  bool by_colour = false;                  // Classes go by a palette's colours, not its indices.
  std::map<MaskValue, MaskValue> palette;  // or else the colour that each index had

  // Nothing if the value is unknown.
  std::optional<int> number_of(MaskValue value) const;

  // From the values that masks have.
  static MaskCode infer(const ValueCounts& counts, int64_t masks, std::optional<int64_t> ignore,
                        const std::set<MaskValue>& no_data = {});

  // Each line has a name, and a value, a colour or neither. Throws InputError.
  static MaskCode from_table(const fs::path& file, std::optional<int64_t> ignore);

  static MaskCode cityscapes();
  // For masks of two classes, whose edges compression or resizing may have blurred.
  static bool is_black_and_white(const ValueCounts& counts, std::optional<int64_t> ignore);
  static MaskCode black_and_white(std::vector<std::string> classes);

  // Of `numbers` and of `palette`, for weights' metadata.
  std::string text() const;
  std::string palette_text() const;
  static MaskCode parse(std::string_view text, std::vector<std::string> classes,
                        std::string_view palette = {});
};

}  // namespace swav::dataset

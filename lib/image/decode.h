#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "image/image.h"
#include "image/value_range.h"

namespace swav::image {

inline constexpr int64_t max_image_pixels = int64_t{1} << 28;
inline constexpr int64_t max_image_side = int64_t{1} << 20;
inline constexpr int64_t max_image_bytes = (int64_t{1} << 31) - 1;

// The resolution that a decoded image must keep. The default keeps everything.
struct Detail {
  double short_side = std::numeric_limits<double>::infinity();
  double area = 0;

  // The largest of 1, 2, 4 and 8 by which an image of this size may be divided.
  int reduction(int width, int height) const;
};

// What a file holds that its RGB picture does not.
struct Omitted {
  enum class Alpha { none, dropped, flattened };

  int bands = 0;                 // besides the picture's own and alpha
  bool has_more_pages = false;   // of a TIFF
  bool has_more_frames = false;  // of an animation, or further pictures in a JPEG
  Alpha alpha = Alpha::none;
};

struct Decoded {
  Image image;         // upright
  int full_width = 0;  // upright, before any reduction
  int full_height = 0;
  int reduction = 1;
  int orientation = 1;        // EXIF's, of the picture as it is stored
  bool is_reducible = false;  // only JPEG is
  Omitted omitted;
  std::optional<ValueSpread> spread;  // of 16-bit or float samples
  std::optional<Tile> tile;           // if it is a part of a larger image
};

// Decodes any readable format, told by its content, to 8-bit RGB (docs/reference/inputs.md),
// reusing the memory of `out`. Throws BrokenImage.
void decode(std::string_view bytes, const Detail& need, Decoded& out,
            const Decoding& decoding = {});

Image decode(std::string_view bytes, const Detail& need = {}, const Decoding& decoding = {});

// Where a point of a stored picture of that size lies once it is upright.
std::array<double, 2> upright_point(std::array<double, 2> point, double width, double height,
                                    int orientation);

}  // namespace swav::image

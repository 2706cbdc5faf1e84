#pragma once

#include <cstdint>
#include <string_view>

namespace swav::image {

// What OpenCV does not tell about a file, or tells only after allocating for it.
struct Header {
  int64_t width = 1;
  int64_t height = 1;
  int orientation = 1;
};

// For BMP, GIF, WebP and AVIF. A damaged header gives arbitrary values, never an error.
Header read_header(std::string_view bytes, std::string_view format);

// The orientation in an EXIF block, with or without its "Exif" prefix; 1 if it has none.
int exif_orientation(std::string_view exif);

}  // namespace swav::image

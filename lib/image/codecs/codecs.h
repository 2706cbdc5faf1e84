#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "image/decode.h"

namespace swav::image {

// Each decoder fills the image as it is stored, returns its EXIF orientation (1 to 8, with 1 for
// upright) and throws BrokenImage. The first four avoid OpenCV, which lets libjpeg and libpng
// print, fills in damaged JPEGs, multiplies a TIFF by its alpha and misreads some of PNM's value
// ranges.
int decode_jpeg(std::string_view bytes, const Detail& need, Decoded& out);
int decode_png(std::string_view bytes, Image& out);
int decode_tiff(std::string_view bytes, Image& out);
int decode_pnm(std::string_view bytes, Image& out);
int decode_with_opencv(std::string_view bytes, std::string_view format, Image& out);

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

// Every decoder calls this before it allocates.
void check_size(int64_t width, int64_t height);

// Brings deep samples to 8 bits by the rule in docs/formats.md. `out` is as long as `samples`.
void narrow(std::span<const uint16_t> samples, uint8_t* out);
void narrow(std::span<const float> samples, uint8_t* out);

void make_upright(Image& image, int orientation);

}  // namespace swav::image

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <png.h>
#include <tiff.h>

#include "image/image.h"

// Writers for the variants of each format that users have.
namespace swav::test {

// The samples of `image` as T, times `scale`. One or two channels take red for grey; a second or a
// fourth is an alpha that varies.
template <typename T = uint8_t>
std::string samples_of(const image::Image& image, int channels, double scale = 1) {
  std::vector<T> samples;
  for (size_t i = 0; i < image.pixels.size(); i += 3) {
    for (int c = 0; c < channels; ++c) {
      const bool is_alpha = channels % 2 == 0 && c == channels - 1;
      samples.push_back(static_cast<T>(is_alpha ? i % 251 : image.pixels[i + c] * scale));
    }
  }
  return {reinterpret_cast<const char*>(samples.data()), samples.size() * sizeof(T)};
}

std::string exif_with(int orientation, bool big_endian = false);

struct JpegKind {
  enum { color, grey, cmyk, ycck } model = color;
  bool progressive = false;
  std::string exif;
  int across = 1;  // luma blocks to one of colour
  int down = 1;
  int quality = 100;
  int restart_interval = 0;
  bool has_own_codes = false;
};
std::string jpeg_file(const image::Image& image, const JpegKind& kind = {});

struct PngKind {
  int color_type = PNG_COLOR_TYPE_RGB;
  int bits = 8;  // below 8, a sample is given in a byte
  bool interlaced = false;
  std::string palette;  // RGB; its first colour is transparent
  std::string exif;
  std::optional<uint16_t> key;  // the transparent grey
};
std::string png_file(int width, int height, std::string samples, const PngKind& kind);

struct TiffKind {
  int photometric = PHOTOMETRIC_RGB;
  int channels = 3;
  int bits = 8;
  int format = SAMPLEFORMAT_UINT;
  bool planar = false;
  bool tiled = false;
  int orientation = 1;
  const char* mode = "w";  // "wb" is big-endian, "w8" BigTIFF
  int side = 16;           // of a tile, or the rows of a strip
  int compression = COMPRESSION_LZW;
  int last_band = EXTRASAMPLE_UNASSALPHA;  // of two or four
  std::string no_data;
  int depth = 1;  // of a volume in uncompressed tiles, whose further slices are black
};
std::string tiff_file(int width, int height, const std::string& samples, const TiffKind& kind);

// Lossless where the format can be; empty if this OpenCV cannot write it.
std::string opencv_file(const image::Image& image, const std::string& extension,
                        const std::string& exif = "");

}  // namespace swav::test

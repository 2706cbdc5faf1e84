#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/decode.h"
#include "image/reading.h"

// Images with every band at its true value. What cannot be read throws BrokenImage.
namespace swav::image {

// From a stored sample to the value that it stands for.
struct Scale {
  double factor = 1;
  double offset = 0;

  float operator()(float sample) const { return static_cast<float>(sample * factor + offset); }
};

struct Raster {
  int width = 0;
  int height = 0;
  int bands = 0;
  std::vector<float> values;  // [height, width, bands]
  std::string depth;          // as NumPy names it, such as uint16
  int pages = 1;              // that the bands came from
  std::optional<float> no_data;
  std::vector<Scale> scales;    // that the file declares: for each band, or none
  bool has_more_pages = false;  // that are no bands
  std::vector<float> mask;      // [height, width], with 0 where every band is missing; or empty
  std::vector<std::array<uint8_t, 3>> palette;  // if the values are its indices

  // Keeps the allocation, and forgets the rest.
  void reshape(int64_t new_width, int64_t new_height, int64_t new_bands, std::string new_depth);
  void assign(const Image& picture);

  // Declares one scale for every band, unless it would change nothing.
  void scale_all(const Scale& scale);

  // Makes infinities and what is no data NaN, and applies the scales, windows and z-scores if the
  // reading does.
  void interpret(const Reading& reading);
};

// What a palette gives.
enum class Palette { colours, indices };

// Upright. Formats that hold only 8-bit pictures give red, green and blue.
void decode_raster(std::string_view bytes, const Decoding& decoding, Raster& out,
                   Palette palette = Palette::colours);

// For masks, in which a 16-bit PNM comes to 8 bits.
inline void decode_raster(std::string_view bytes, Raster& out, Palette palette = Palette::colours) {
  decode_raster(bytes, {.scales_each_image = true}, out, palette);
}

// Whether a file may hold more than 8-bit colour and alpha.
bool may_be_deep(std::string_view bytes);

// The reading's channels, in which what is missing has the mean.
void standardise(const Raster& raster, const Reading& reading, Image& out);

// Throws unless the raster has the bands that the reading needs, and no page that it would miss.
void require_bands(const Raster& raster, const Reading& reading);

// As Reading::shown() has it. An RGB image stays as it is.
Image false_colour(Image image, const Reading& reading);

// A file, or an image's part of a shard, that is read by position.
struct FilePart {
  std::function<uint64_t(uint64_t offset, std::span<char> into)> read_file;  // as read_into()
  uint64_t offset = 0;  // of the part in the file
  uint64_t size = 0;

  // Returns how much of `into` it filled: less than all only at the end of the part.
  uint64_t read_into(uint64_t at, std::span<char> into) const;

  // Up to `count` bytes, in the memory of `buffer`.
  std::string read(uint64_t at, uint64_t count, std::string buffer = {}) const;
};

// Whether its picture has 16-bit, signed or float samples, from its header.
bool has_deep_samples(const FilePart& part);

// A TIFF can be read a window at a time, as it is stored. The extent is that of its first page,
// and nothing for another format.
std::optional<Window> tiff_extent(const FilePart& part);
void decode_tiff_window(const FilePart& part, const Window& window, Raster& out);
void decode_tiff_window(const FilePart& part, const Window& window, const Decoding& decoding,
                        Decoded& out);

}  // namespace swav::image

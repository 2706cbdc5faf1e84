#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace swav::image {

struct Image {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;  // [height, width, 3], RGB
  // In place of those, for an image that is read by its bands: [height, width, channels], in
  // standard deviations from each band's mean.
  std::vector<float> levels;

  int channels() const {
    return levels.empty() ? 3 : static_cast<int>(levels.size() / width / height);
  }

  // Keeps the allocation where it is large enough. The pixels are then arbitrary.
  void reshape(int new_width, int new_height) {
    width = new_width;
    height = new_height;
    pixels.resize(int64_t{width} * height * 3);
    levels.clear();
  }
};

// A part of an image, in pixels.
struct Window {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

// A window that is read as an image of its own.
struct Tile {
  Window window;
  int scene_width = 0;
  int scene_height = 0;
};

// A file that gives no picture. The message is the reason alone, without the file's name.
class BrokenImage : public Error {
 public:
  using Error::Error;
};

// The bytes of a file that holds `image`. `extension` is ".png" or ".jpg".
std::string encode(const Image& image, std::string_view extension);

// The choices that are made in reading a file's samples: see docs/reference/inputs.md.
struct Decoding {
  enum class Alpha { flatten, drop };
  enum class ExtraBands { refuse, drop };

  // The 16-bit or float values that become black and white. Empty until a set has been measured.
  std::vector<double> value_range;
  bool scales_each_image = false;  // while there is no such range
  Alpha alpha = Alpha::flatten;
  ExtraBands extra_bands = ExtraBands::refuse;
  bool applies_scale = true;  // that a file declares for its samples

  bool is_scaled_alone() const { return scales_each_image && value_range.empty(); }
};

}  // namespace swav::image

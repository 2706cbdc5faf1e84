#include "tests/image/pictures.h"

#include <algorithm>

#include "base/random.h"
#include "image/decode.h"
#include "tests/support/scratch.h"

namespace swav::test {

Image noise(int width, int height, uint64_t seed) {
  Image image;
  image.reshape(width, height);
  Random random(seed, Purpose::generated_images);
  for (uint8_t& value : image.pixels) value = random.below(256);
  return image;
}

Image scramble(int width, int height) {
  Image image;
  image.reshape(width, height);
  for (uint32_t i = 0; i < image.pixels.size(); ++i) {
    const uint32_t mixed = i * 2654435761U;
    image.pixels[i] = (mixed ^ mixed >> 15) * 2246822519U >> 24;
  }
  return image;
}

std::string pillow_file(const std::string& name) {
  return read_file(source_dir() / "tests/fixtures/pillow" / name);
}

Image from_pillow(const std::string& name) { return image::decode(pillow_file(name + ".png")); }

Image slopes(int width, int height) {
  Image image{width, height};
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (const int value : {255 * x / width, 255 * y / height, 60}) image.pixels.push_back(value);
    }
  }
  return image;
}

Image grey_of(Image image) {
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = image.pixels[i / 3 * 3];
  return image;
}

Image stored_for(const Image& upright, int orientation) {
  const bool swaps = orientation >= 5;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation >= 7;
  Image stored{swaps ? upright.height : upright.width, swaps ? upright.width : upright.height};
  for (int row = 0; row < stored.height; ++row) {
    for (int column = 0; column < stored.width; ++column) {
      int x = swaps ? row : column;
      int y = swaps ? column : row;
      if (from_right) x = upright.width - 1 - x;
      if (from_bottom) y = upright.height - 1 - y;
      std::copy_n(&upright.pixels[(y * upright.width + x) * 3], 3,
                  std::back_inserter(stored.pixels));
    }
  }
  return stored;
}

int largest_difference(const Image& a, const Image& b) {
  if (a.width != b.width || a.height != b.height) return 256;
  int largest = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) {
    largest = std::max(largest, std::abs(a.pixels[i] - b.pixels[i]));
  }
  return largest;
}

int error_of(const std::string& file, const Image& expected, const image::Decoding& decoding) {
  return largest_difference(image::decode(file, {}, decoding), expected);
}

std::vector<int> greys_of(const std::string& file, const image::Decoding& decoding) {
  const Image image = image::decode(file, {}, decoding);
  std::vector<int> greys(image.pixels.size() / 3);
  for (size_t i = 0; i < greys.size(); ++i) greys[i] = image.pixels[3 * i + 1];
  return greys;
}

}  // namespace swav::test

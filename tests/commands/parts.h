#pragma once

#include <optional>

#include <fmt/format.h>

#include "base/random.h"
#include "image/drawing.h"
#include "tests/commands/commands.h"

namespace swav::test {

// A grey, grainy part of its own brightness, perhaps with one small red defect.
struct Part {
  static constexpr int defect_side = 6;
  static constexpr std::array red = {220, 40, 40};

  int seed;
  std::optional<std::array<int, 2>> defect;  // its left and top
  int width = 96;
  int height = 48;
  double variation = 4;  // of its brightness and of its grain, in levels
  int defect_width = defect_side;
  int defect_height = defect_side;
  std::array<int, 3> cast{};  // levels that are added to red, green and blue

  Part& with_defect() {
    Random random(seed, Purpose::sampling);
    defect = {static_cast<int>(random.below(width - defect_width)),
              static_cast<int>(random.below(height - defect_height))};
    return *this;
  }

  bool is_defect(int x, int y, int margin = 0) const {
    if (!defect) return false;
    const auto [left, top] = *defect;
    return x >= left - margin && x < left + defect_width + margin && y >= top - margin &&
           y < top + defect_height + margin;
  }

  std::string png() const {
    Random random(seed, Purpose::generated_images);
    const double level = 120 + random.uniform(-variation, variation);
    image::Image picture;
    picture.reshape(width, height);
    for (int64_t i = 0; i < int64_t{width} * height; ++i) {
      const auto grey = static_cast<uint8_t>(level + random.uniform(-variation, variation));
      const bool is_red = is_defect(static_cast<int>(i % width), static_cast<int>(i / width));
      for (int band = 0; band < 3; ++band)
        picture.pixels[3 * i + band] = is_red ? red.at(band) : grey + cast.at(band);
    }
    return image::encode(picture, ".png");
  }

  std::string mask() const {
    std::vector<uint8_t> classes(int64_t{width} * height);
    for (int i = 0; i < width * height; ++i) classes[i] = is_defect(i % width, i / width);
    return image::encode_mask(classes, width, height);
  }

  // As YOLO's.
  std::string boxes() const {
    if (!defect) return "";
    const auto [left, top] = *defect;
    return fmt::format("0 {} {} {} {}\n", (left + defect_width / 2.0) / width,
                       (top + defect_height / 2.0) / height, 1.0 * defect_width / width,
                       1.0 * defect_height / height);
  }
};

// An untrained network, with a cell of its last map for 8 pixels.
inline fs::path small_backbone(const TinyRun& tiny) {
  return tiny.train("backbone", {"model.width=8", "train.length=1step", "optim.lr=0",
                                 "augment.crops=[{size: 64, count: 2}]", "method.queue_length=0"});
}

// The levels of a heat map.
inline image::Raster read_heat(const fs::path& file) {
  image::Raster raster;
  image::decode_raster(read_file(file), raster, image::Palette::indices);
  return raster;
}

inline bool is_hottest_on_defect(const image::Raster& heat, const Part& part) {
  const float most = std::ranges::max(heat.values);
  for (int i = 0; i < part.width * part.height; ++i) {
    if (heat.values[i] == most && part.is_defect(i % part.width, i / part.width, 8)) return true;
  }
  return false;
}

}  // namespace swav::test

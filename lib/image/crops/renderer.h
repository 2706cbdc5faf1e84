#pragma once

#include <cstdint>
#include <vector>

#include "image/crops/crop.h"
#include "image/image.h"
#include "image/reading.h"
#include "kernels/image/color.h"
#include "kernels/image/filter.h"

namespace swav::image {

// Renders a Crop to pixels. It keeps its buffers from crop to crop, so a thread needs its own.
class Renderer {
 public:
  // `out` is [height, width, 3].
  void render(const Image& image, const Crop& crop, uint8_t* out);

  // For either kind of image. One of bands fills `out` with floats, [height, width, channels].
  void render(const Image& image, const Crop& crop, const Reading& reading, uint8_t* out);

 private:
  void render_bands(const Image& image, const Crop& crop, const Reading& reading, float* out);
  kernels::Planes resize(const Image& image, const Geometry& geometry);
  void blur(const kernels::Planes& columns, double sigma, uint8_t* out);

  kernels::Filter across_;
  kernels::Filter down_;
  std::vector<uint8_t> rows_;          // [size, any width, 3]
  std::vector<uint8_t> wide_columns_;  // [any width, 3, pitch]
  std::vector<uint8_t> columns_;       // [size, 3, pitch]
  std::vector<float> resized_;
};

}  // namespace swav::image

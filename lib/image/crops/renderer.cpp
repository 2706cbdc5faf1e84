#include "image/crops/renderer.h"

#include <algorithm>
#include <span>

#include <opencv2/core.hpp>

namespace swav::image {
namespace {

uint8_t* at_least(std::vector<uint8_t>& buffer, int64_t bytes) {
  if (std::ssize(buffer) < bytes) buffer.resize(bytes);
  return buffer.data();
}

void apply(const Jitter& jitter, const kernels::Planes& image) {
  const auto factor = static_cast<float>(jitter.amount);
  switch (jitter.kind) {
    case Jitter::Kind::brightness:
      kernels::adjust_brightness(image, factor);
      break;
    case Jitter::Kind::contrast:
      kernels::adjust_contrast(image, factor);
      break;
    case Jitter::Kind::saturation:
      kernels::adjust_saturation(image, factor);
      break;
    case Jitter::Kind::hue:
      kernels::adjust_hue(image, jitter.amount);
      break;
  }
}

}  // namespace

// Transposing the bytes of [y, x, 3] gives [x, 3, y]. That one step lets the second axis be
// filtered as rows, and separates the channels for the colour kernels; the step back joins them.
void Renderer::render(const Image& image, const Crop& crop, uint8_t* out) {
  const auto& [geometry, colour] = crop;
  const int64_t row = int64_t{geometry.x.count} * 3;
  const kernels::Planes columns = resize(image, geometry);
  for (const std::optional<Jitter>& jitter : colour.jitters) {
    if (jitter) apply(*jitter, columns);
  }
  if (colour.is_grey) kernels::adjust_saturation(columns, 0);
  if (colour.blur_sigma) {
    blur(columns, *colour.blur_sigma, out);
  } else {
    kernels::transpose(columns.data, columns.pitch(), out, row, row, geometry.y.count);
  }
  if (colour.is_solarized) {
    for (uint8_t& value : std::span(out, row * geometry.y.count))
      value = std::min<uint8_t>(value, 255 - value);
  }
  if (!geometry.is_transposed) return;
  const cv::Mat square(geometry.x.count, geometry.x.count, CV_8UC3, out);
  cv::transpose(square, square);
}

void Renderer::render(const Image& image, const Crop& crop, const Reading& reading, uint8_t* out) {
  if (image.levels.empty()) {
    render(image, crop, out);
  } else {
    render_bands(image, crop, reading, reinterpret_cast<float*>(out));
  }
}

kernels::Planes Renderer::resize(const Image& image, const Geometry& geometry) {
  across_.set_resize(geometry.x);
  down_.set_resize(geometry.y);
  const int size = geometry.y.count;
  const int64_t pitch = kernels::Planes::pitch_for(size);
  const int64_t width = int64_t{across_.inputs()} * 3;
  const int64_t stride = int64_t{image.width} * 3;
  const uint8_t* corner = image.pixels.data() + (geometry.top + down_.first_input()) * stride +
                          int64_t{geometry.left + across_.first_input()} * 3;
  uint8_t* rows = at_least(rows_, size * width);
  uint8_t* wide = at_least(wide_columns_, width * pitch);
  uint8_t* columns = at_least(columns_, int64_t{geometry.x.count} * 3 * pitch);
  kernels::filter_rows(down_, corner, stride, rows, width, width);
  kernels::transpose(rows, width, wide, pitch, size, width);
  kernels::filter_rows(across_, wide, 3 * pitch, columns, 3 * pitch, 3 * pitch);
  return {columns, geometry.x.count, size};
}

void Renderer::blur(const kernels::Planes& columns, double sigma, uint8_t* out) {
  const int64_t row = int64_t{columns.lines} * 3;
  const int64_t pitch = columns.pitch();
  uint8_t* blurred = at_least(wide_columns_, row * pitch);
  uint8_t* rows = at_least(rows_, row * columns.length);
  across_.set_blur(columns.lines, sigma);
  kernels::filter_rows(across_, columns.data, 3 * pitch, blurred, 3 * pitch, 3 * pitch);
  kernels::transpose(blurred, pitch, rows, row, row, columns.length);
  if (columns.length != columns.lines) across_.set_blur(columns.length, sigma);
  kernels::filter_rows(across_, rows, row, out, row, row);
}

}  // namespace swav::image

// The general pipeline: any number of float channels, on OpenCV.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "image/codecs/codecs.h"
#include "image/crops/renderer.h"

namespace swav::image {
namespace {

// Bilinear if that enlarges, and otherwise by area, which OpenCV does for few channels at a time.
void resize_bands(const cv::Mat& from, cv::Mat& to) {
  if (to.cols >= from.cols && to.rows >= from.rows) {
    cv::resize(from, to, to.size(), 0, 0, cv::INTER_LINEAR);
    return;
  }
  const cv::Size between(std::min(from.cols, to.cols), std::min(from.rows, to.rows));
  std::vector<cv::Mat> planes;
  cv::split(from, planes);
  for (cv::Mat& plane : planes) cv::resize(plane, plane, between, 0, 0, cv::INTER_AREA);
  cv::Mat shrunk;
  cv::merge(planes, between == to.size() ? to : shrunk);
  if (!shrunk.empty()) cv::resize(shrunk, to, to.size(), 0, 0, cv::INTER_LINEAR);
}

// Cuts away what a very long image would have far outside the crop. Returns the pixels cut before.
int trim_axis(kernels::Resampling& axis) {
  if (axis.resized <= int64_t{8} * axis.count) return 0;
  const auto first = static_cast<int>(axis.offset * axis.length / axis.resized);
  axis = {std::max<int>(int64_t{axis.count} * axis.length / axis.resized, 1), axis.count, 0,
          axis.count, axis.reversed};
  return first;
}

void blur_bands(cv::Mat& crop, double sigma) {
  const int radius = std::max(static_cast<int>(2.5 * sigma), 1);
  std::vector<double> weights;
  for (int i = -radius; i <= radius; ++i) weights.push_back(std::exp(-i * i / (2 * sigma * sigma)));
  const double total = std::reduce(weights.begin(), weights.end());
  cv::Mat padded;
  for (const int down : {0, 1}) {
    const int across = 1 - down;
    cv::copyMakeBorder(crop, padded, down * radius, down * radius, across * radius, across * radius,
                       cv::BORDER_REPLICATE | cv::BORDER_ISOLATED);
    const auto shifted = [&](int by) {
      return padded({across * by, down * by, crop.cols, crop.rows});
    };
    shifted(0).convertTo(crop, -1, weights[0] / total);
    for (int i = 1; i <= 2 * radius; ++i) cv::scaleAdd(shifted(i), weights[i] / total, crop, crop);
  }
}

// Draws every channel of a pixel towards their mean.
void blend_bands(cv::Mat& crop, float kept) {
  const int channels = crop.channels();
  for (int y = 0; y < crop.rows; ++y) {
    for (int x = 0; x < crop.cols; ++x) {
      const std::span<float> pixel(crop.ptr<float>(y, x), channels);
      const float grey = std::reduce(pixel.begin(), pixel.end()) / static_cast<float>(channels);
      for (float& level : pixel) level = std::lerp(grey, level, kept);
    }
  }
}

// level * gain + offset, for each channel.
struct Affine {
  std::vector<float> gains;
  std::vector<float> offsets;

  explicit Affine(int channels) : gains(channels, 1), offsets(channels) {}

  void scale_about(size_t channel, double centre, double factor) {
    gains[channel] *= static_cast<float>(factor);
    offsets[channel] = static_cast<float>(centre + (offsets[channel] - centre) * factor);
  }
};

// The level of a raw value of 0.
double zero_of(const Reading& reading, size_t channel) {
  return -reading.mean[channel] / reading.stddev[channel];
}

void add_jitter(const Jitter& jitter, const Reading& reading, cv::Mat& crop, Affine& affine) {
  if (jitter.kind == Jitter::Kind::saturation) {
    blend_bands(crop, static_cast<float>(jitter.amount));
    return;
  }
  cv::Mat means;
  if (jitter.kind == Jitter::Kind::contrast)
    cv::reduce(crop.clone().reshape(1, crop.rows * crop.cols), means, 0, cv::REDUCE_AVG);
  for (size_t c = 0; c < affine.gains.size(); ++c) {
    affine.scale_about(c,
                       means.empty() ? zero_of(reading, c)
                                     : means.ptr<float>()[c] * affine.gains[c] + affine.offsets[c],
                       jitter.amount);
  }
}

void add_band_changes(const Distortion& amounts, const Reading& reading, Random& random,
                      Affine& affine) {
  const int64_t spared = random.below(std::ssize(affine.gains));
  for (size_t c = 0; c < affine.gains.size(); ++c) {
    affine.scale_about(c, zero_of(reading, c),
                       random.uniform(1 - amounts.band_gain, 1 + amounts.band_gain));
    affine.offsets[c] +=
        static_cast<float>(random.uniform(-amounts.band_offset, amounts.band_offset));
    if (random.chance(amounts.band_drop) && std::cmp_not_equal(c, spared))
      affine.scale_about(c, 0, 0);
  }
}

constexpr int64_t noise_starts = 1 << 16;

// Each row of a crop adds a stretch of these standard normal numbers, from a random start.
std::span<const float> noise_table() {
  static const std::vector<float> table = [] {
    std::vector<float> numbers(noise_starts + int64_t{4096} * max_bands);
    Random random(0, Purpose::augment);
    for (float& number : numbers) {
      const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
      number = static_cast<float>(radius * std::cos(2 * std::numbers::pi * random.uniform()));
    }
    return numbers;
  }();
  return table;
}

// OpenCV transposes pixels of at most 32 bytes.
void copy_row(const cv::Mat& crop, const Geometry& geometry, int row, float* out) {
  if (!geometry.is_transposed && !geometry.x.reversed) {
    std::copy_n(crop.ptr<float>(geometry.y.reversed ? crop.rows - 1 - row : row),
                crop.cols * crop.channels(), out);
    return;
  }
  for (int column = 0; column < crop.cols; ++column, out += crop.channels()) {
    const int x = geometry.is_transposed ? row : column;
    const int y = geometry.is_transposed ? column : row;
    std::copy_n(crop.ptr<float>(geometry.y.reversed ? crop.rows - 1 - y : y,
                                geometry.x.reversed ? crop.cols - 1 - x : x),
                crop.channels(), out);
  }
}

}  // namespace

void Renderer::render_bands(const Image& image, const Crop& crop, const Reading& reading,
                            float* out) {
  silence_opencv();
  auto [geometry, colour] = crop;
  geometry.left += trim_axis(geometry.x);
  geometry.top += trim_axis(geometry.y);
  const int channels = image.channels();
  const cv::Mat whole(image.height, image.width, CV_32FC(channels),
                      const_cast<float*>(image.levels.data()));
  resized_.resize(geometry.x.resized * geometry.y.resized * channels);
  cv::Mat resized(static_cast<int>(geometry.y.resized), static_cast<int>(geometry.x.resized),
                  whole.type(), resized_.data());
  resize_bands(whole({geometry.left, geometry.top, geometry.x.length, geometry.y.length}), resized);
  cv::Mat part = resized({static_cast<int>(geometry.x.offset), static_cast<int>(geometry.y.offset),
                          geometry.x.count, geometry.y.count});

  Affine affine(channels);
  for (const std::optional<Jitter>& jitter : colour.jitters) {
    if (jitter) add_jitter(*jitter, reading, part, affine);
  }
  if (colour.is_grey) blend_bands(part, 0);
  if (colour.blur_sigma) blur_bands(part, *colour.blur_sigma);
  float noise = 0;
  if (colour.bands) {
    add_band_changes(colour.bands->amounts, reading, colour.bands->random, affine);
    noise = static_cast<float>(colour.bands->random.uniform(0, colour.bands->amounts.noise));
  }
  const int64_t length = int64_t{part.cols} * channels;
  for (std::vector<float>* each : {&affine.gains, &affine.offsets}) {
    each->resize(length);
    for (int64_t i = channels; i < length; ++i) (*each)[i] = (*each)[i - channels];
  }
  for (int row = 0; row < part.rows; ++row, out += length) {
    copy_row(part, geometry, row, out);
    const float* grains =
        noise > 0 ? &noise_table()[colour.bands->random.below(noise_starts)] : affine.gains.data();
    const float* gains = affine.gains.data();
    const float* offsets = affine.offsets.data();
#pragma omp simd
    for (int64_t i = 0; i < length; ++i)
      out[i] = out[i] * gains[i] + offsets[i] + noise * grains[i];
  }
}

}  // namespace swav::image

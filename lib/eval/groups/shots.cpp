// Look-alikes share their outlines, but only two shots of one object share its scratches and grain.
// Phase correlation weighs every spatial frequency alike, so it has a sharp peak for those and is
// noise for anything else, whatever the shift and the exposure (Kuglin and Hines, 1975).

#include "eval/groups/shots.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/fft_fftfreq.h>
#include <ATen/ops/fft_irfft2.h>
#include <ATen/ops/fft_rfft2.h>
#include <ATen/ops/fft_rfftfreq.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros.h>

#include "base/counter.h"
#include "base/random.h"
#include "dataset/reader.h"
#include "eval/groups/edited_copies.h"
#include "image/crops/renderer.h"
#include "launch/signals.h"

namespace swav::eval {
namespace {

constexpr int window_side = 96;
constexpr int least_side = 48;  // of an image with any detail besides its outlines
constexpr int pattern_side = 16;
constexpr int64_t candidates_of_a_kind = 12;
constexpr int64_t strangers = 4;
constexpr double least_amplitude = 0.15;  // in grey levels; below it a frequency is only rounding

// An image is seen through two windows. Its middle, at a scale that a slightly different framing
// does not change, finds shifted shots. The whole of it finds resized copies.
constexpr int64_t window_count = 2;
// A match's peak, in standard deviations of the noise. That of unrelated images is about 4, and
// reaches 18 among blood cells, which share a sharp outline. The whole image has more such
// outlines.
constexpr std::array<double, window_count> least_peaks = {20, 32};

// Outlines and designs are often symmetric, but grain is not. So a match must be this much stronger
// than with the mirrored image. It is about 1.1 for round look-alikes, and over 4 for real shots.
constexpr double least_lead_over_mirrored = 1.5;

// 1 for the frequencies that are compared. Those on the axes are the window's own edges, and
// streaks; the highest are mostly noise.
at::Tensor passband() {
  const at::Tensor down = at::fft_fftfreq(window_side, 1, at::kFloat).abs().unsqueeze(1);
  const at::Tensor across = at::fft_rfftfreq(window_side, 1, at::kFloat);
  const auto within = [](const at::Tensor& frequency) {
    return frequency.gt(1.5 / window_side).logical_and(frequency.lt(0.4));
  };
  return within(down).logical_and(within(across)).to(at::kFloat);
}

void render_grey(const image::Image& picture, const image::Window& part, int width, int height,
                 float* out, int pitch) {
  std::vector<uint8_t> rgb(size_t{3} * width * height);
  image::Renderer().render(picture, {image::stretch(part, width, height)}, rgb.data());
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const uint8_t* pixel = &rgb[3 * (y * width + x)];
      out[y * pitch + x] = 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
    }
  }
}

// Takes the mean from `pixels`, and lets them fall to zero at the edges.
void taper(std::span<float> pixels, int width, int height) {
  double mean = 0;
  for (const float value : pixels) mean += value / (1.0 * width * height);
  const auto fall = [](int place, int length) {
    return std::sin(std::numbers::pi * (place + 1) / (length + 1));
  };
  std::vector<double> across(width);
  for (int x = 0; x < width; ++x) across[x] = fall(x, width);
  for (int y = 0; y < height; ++y) {
    const double down = fall(y, height);
    for (int x = 0; x < width; ++x) {
      float& value = pixels[y * window_side + x];
      value = static_cast<float>((value - mean) * down * across[x]);
    }
  }
}

// What is kept of each image. A broken or tiny one stays zero, and matches nothing.
struct Signatures {
  at::Tensor patterns;  // float32 [images, pattern_side²]: the whole image, small
  at::Tensor phases;    // int8 [images, windows, frequencies down, frequencies across, 2]
  at::Tensor pixels;    // float32 [images, windows]: how many each has, without padding
  at::Tensor band = passband();

  explicit Signatures(int64_t images)
      : patterns(at::zeros({images, int64_t{pattern_side} * pattern_side})),
        phases(at::zeros({images, window_count, window_side, window_side / 2 + 1, 2}, at::kChar)),
        pixels(at::zeros({images, window_count})) {}

  // Fills `windows`, [window_count, window_side, window_side]. Any thread may call it.
  void look(int64_t row, const image::Image& picture, const image::Decoded& source,
            float* windows) const {
    const image::Window whole{0, 0, picture.width, picture.height};
    render_grey(picture, whole, pattern_side, pattern_side,
                patterns.data_ptr<float>() + row * patterns.size(1), pattern_side);
    const int short_side = std::min(source.full_width, source.full_height);
    if (short_side < least_side) return;
    int step = short_side < window_side ? 1 : 2;  // the file's pixels to one of the window's
    while (short_side / step >= 3 * window_side) step *= 2;
    step = std::max(step / source.reduction, 1);
    for (int64_t window = 0; window < window_count; ++window) {
      const int zoom = window == 0 ? step : 1;
      const int width = std::clamp(picture.width / zoom, 1, window_side);
      const int height = std::clamp(picture.height / zoom, 1, window_side);
      const int wide = std::min(width * zoom, picture.width);
      const int high = std::min(height * zoom, picture.height);
      const image::Window middle{(picture.width - wide) / 2, (picture.height - high) / 2, wide,
                                 high};
      const std::span own(windows + window * window_side * window_side,
                          size_t{window_side} * window_side);
      render_grey(picture, window == 0 ? middle : whole, width, height, own.data(), window_side);
      taper(own, width, height);
      pixels.data_ptr<float>()[row * window_count + window] = static_cast<float>(width * height);
    }
  }

  void add(const dataset::ImageSet& set, int64_t first_row) const {
    const at::Tensor windows = at::zeros({set.size(), window_count, window_side, window_side});
    dataset::for_each_image(
        set, dataset::usual_threads(), [&](int64_t image, dataset::ImageReader& reader) {
          try {
            const image::Decoded& source = reader(image, {1.5 * window_side});
            look(first_row + image, image::false_colour(source.image, set.reading()), source,
                 windows.data_ptr<float>() + image * windows.stride(0));
          } catch (const image::BrokenImage&) {
            return;  // Whatever embeds it will name it.
          }
        });
    const at::Tensor spectra = at::fft_rfft2(windows);
    const at::Tensor gains =
        band.mul(INT8_MAX).div(spectra.abs().clamp_min(least_amplitude * window_side / 2));
    phases.narrow(0, first_row, set.size())
        .copy_(at::view_as_real(spectra).mul(gains.unsqueeze(-1)).round());
  }

  // complex [rows, windows, frequencies down, frequencies across]
  at::Tensor spectra_of(const at::Tensor& rows) const {
    return at::view_as_complex(phases.index_select(0, rows).to(at::kFloat));
  }

  // float32 [..., windows]: the highest correlation of two spectra at any shift.
  at::Tensor correlate(const at::Tensor& one, const at::Tensor& other) const {
    return at::fft_irfft2(other.mul(one.conj()))
        .amax({-2, -1})
        .div(INT8_MAX * INT8_MAX * band_share);
  }

  // The same with the best of the first one's mirror images: about either axis, or about both.
  at::Tensor correlate_mirrored(const at::Tensor& one, const at::Tensor& other) const {
    const at::Tensor flipped = one.flip(-2).roll(1, -2);
    return correlate(at::stack({flipped, flipped.conj(), one.conj()}), other).amax(0);
  }

  double band_share = 2 * band.sum().item<double>() / (window_side * window_side);
};

Signatures sign(const std::vector<dataset::ImageSet>& sets, int64_t total) {
  constexpr int64_t chunk = 256;
  const Signatures signatures(total);
  Counter counter("looking for repeated shots in", total);
  for (int64_t row = 0; const dataset::ImageSet& set : sets) {
    for (int64_t first = 0; first < set.size(); first += chunk) {
      launch::throw_if_stopped();
      std::vector<int64_t> images(std::min(chunk, set.size() - first));
      std::iota(images.begin(), images.end(), first);
      signatures.add(set.subset(images), std::exchange(row, row + std::ssize(images)));
      counter.show(row);
    }
  }
  return signatures;
}

// The other rows that are nearest, once what all have in common is gone.
NeighbourGraph nearest_others(const Points& rows) {
  return NeighbourSearch{.count = candidates_of_a_kind}(directions(rows));
}

// A fixed camera gives all its images one background, which says nothing of their objects. So a
// match must also be twice as good as the image's usual one with a stranger.
at::Tensor usual_correlation(const Signatures& signatures, int64_t row) {
  const int64_t total = signatures.pixels.size(0);
  if (total <= 2 * strangers) return at::zeros({window_count});
  std::vector<int64_t> others =
      Random(0, Purpose::sampling, {static_cast<uint64_t>(row)}).distinct(strangers, total - 1);
  for (int64_t& other : others) other += other >= row;
  return std::get<0>(signatures
                         .correlate(signatures.spectra_of(at::tensor({row})),
                                    signatures.spectra_of(at::tensor(others)))
                         .median(0));
}

}  // namespace

std::vector<Match> find_shots(const std::vector<dataset::ImageSet>& sets,
                              const std::optional<Points>& features) {
  int64_t total = 0;
  for (const dataset::ImageSet& set : sets) total += set.size();
  if (total < 2) return {};
  const Signatures signatures = sign(sets, total);
  const at::Tensor patterns =
      signatures.patterns.sub(signatures.patterns.mean({1}, /*keepdim=*/true));
  at::Tensor candidates = nearest_others(patterns).rows;
  std::optional<NeighbourGraph> by_features;
  if (features)
    candidates = at::cat({candidates, by_features.emplace(nearest_others(*features)).rows}, 1);

  const at::Tensor least = at::tensor(at::ArrayRef(least_peaks), at::kFloat);
  std::vector<Match> matches;
  Counter counter("comparing", total);
  for (int64_t row = 0; row < total; ++row) {
    launch::throw_if_stopped();
    counter.show(row);
    if (signatures.pixels[row].min().item<float>() == 0) continue;
    const at::Tensor others = candidates[row];
    const at::Tensor pixels =
        signatures.pixels.index_select(0, others).minimum(signatures.pixels[row]);
    const at::Tensor needed = least.div(pixels.mul(signatures.band_share).sqrt());
    const at::Tensor own = signatures.spectra_of(at::tensor({row}));
    const at::Tensor theirs = signatures.spectra_of(others);
    const at::Tensor found = signatures.correlate(own, theirs);
    if (!found.gt(needed).any().item<bool>()) continue;
    const at::Tensor bar =
        needed.maximum(usual_correlation(signatures, row).mul(2))
            .maximum(signatures.correlate_mirrored(own, theirs).mul(least_lead_over_mirrored));
    const at::Tensor scores = found.mul(found.gt(bar)).amax(1);
    for (int64_t i = 0; i < others.size(0); ++i) {
      if (const float score = scores.const_data_ptr<float>()[i]; score > 0)
        matches.push_back({row, others.const_data_ptr<int64_t>()[i], score});
    }
  }
  DisjointSets known(total);
  for (const Match& match : matches) known.join(match.one, match.other);
  std::ranges::copy(join_edited_copies(sets, patterns, by_features, known),
                    std::back_inserter(matches));
  return matches;
}

}  // namespace swav::eval

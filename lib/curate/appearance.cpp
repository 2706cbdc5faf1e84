#include "curate/appearance.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>

#include "dataset/reader.h"
#include "image/crops/crop.h"
#include "image/crops/renderer.h"

namespace swav::commands {
namespace {

constexpr int appearance_side = 32;
constexpr int64_t pattern_values = 256;
constexpr int64_t statistic_values = 18;
constexpr double steps_per_stddev = 24;
constexpr double most_shift = 0.04;  // of a side

// [images, the pattern, the contrast and the statistics]
at::Tensor measure_appearance(const at::Tensor& views) {
  const std::vector<at::Tensor> rgb =
      views.squeeze(1).permute({3, 0, 1, 2}).contiguous().to(at::kFloat).unbind(0);
  at::Tensor planes =
      at::stack({rgb[0].mul(0.299).add(rgb[1], 0.587).add(rgb[2], 0.114), rgb[0].sub(rgb[2]).div(2),
                 rgb[1].div(2).sub(rgb[0].add(rgb[2]), 0.25)},
                1);
  std::vector<at::Tensor> parts = {{}, {}, planes.mean({2, 3})};
  planes.sub_(parts[2].unsqueeze(2).unsqueeze(3));
  const auto variance_of = [](const at::Tensor& centred) { return centred.square().mean({2, 3}); };
  // The detail at a scale is the variance that is lost by halving the size.
  for (at::Tensor variance = variance_of(planes); planes.size(2) > 1;) {
    planes = at::avg_pool2d(planes, 2);
    const at::Tensor before = std::exchange(variance, variance_of(planes));
    parts.push_back(before.sub(variance).clamp_min(0).sqrt().log1p());
    if (parts[0].defined()) continue;
    parts[1] = variance.slice(1, 0, 1).sqrt();
    parts[0] = planes.select(1, 0).flatten(1).div(parts[1].clamp_min(1e-2));
    parts[0] = parts[0].mul(steps_per_stddev).round().clamp(-127, 127);
  }
  return at::cat(parts, 1);
}

}  // namespace

Appearance::Appearance(eval::Extractor extractor, const dataset::ImageSet& set) {
  const int64_t most = extractor.world.is_lead() ? set.size() : 0;
  patterns = at::empty({most, pattern_values}, at::kChar);
  contrasts = at::empty({most}, at::kFloat);
  statistics = at::empty({most, statistic_values}, at::kFloat);
  extractor.batch_size = 256;
  extractor.names_broken = false;
  extractor.summarise = [&](const at::Tensor& views, nn::Pass&) {
    return measure_appearance(model::false_colour(views, set.reading()));
  };
  extractor.columns = pattern_values + 1 + statistic_values;
  extractor.view = image::View::of(image::View::Kind::content, appearance_side);
  extractor.activity = "looking at";
  extractor.stream_to_lead(set, [&](const eval::FeatureBatch& batch) {
    const auto next = [&](const at::Tensor& all) {
      return all.narrow(0, std::ssize(images), std::ssize(batch.images));
    };
    next(patterns).copy_(batch.features.slice(1, 0, pattern_values));
    next(contrasts).copy_(batch.features.select(1, pattern_values));
    next(statistics).copy_(batch.features.slice(1, pattern_values + 1));
    std::ranges::copy(batch.images, std::back_inserter(images));
  });
  for (at::Tensor* all : {&patterns, &contrasts, &statistics})
    *all = all->slice(0, 0, std::ssize(images));
}

bool have_same_layout(const dataset::ImageSet& set, int64_t one, int64_t other) try {
  dataset::ImageReader reader(set);
  const auto edges_of = [&](int64_t index) {
    const image::Image& own = reader(index, {16.0 * appearance_side}).image;
    const image::Window part = image::content_of(own);
    return std::array{1.0 * part.left / own.width, 1.0 * (part.left + part.width) / own.width,
                      1.0 * part.top / own.height, 1.0 * (part.top + part.height) / own.height};
  };
  return std::ranges::equal(edges_of(one), edges_of(other),
                            [](double a, double b) { return std::abs(a - b) <= most_shift; });
} catch (const image::BrokenImage&) {
  return false;
}

double detail_correlation(const dataset::ImageSet& set, int64_t one, int64_t other) try {
  int side = 256;
  dataset::ImageReader reader(set);
  std::vector<image::Image> pair;
  for (const int64_t image : {one, other}) {
    const image::Image& own =
        pair.emplace_back(image::false_colour(reader(image, {2.0 * side}).image, set.reading()));
    side = std::min({side, own.width, own.height});
  }
  const at::Tensor pixels = at::empty({2, side, side, 3}, at::kByte);
  for (int row = 0; const image::Image& own : pair)
    image::Renderer().render(own, {image::stretch({0, 0, own.width, own.height}, side, side)},
                             pixels[row++].data_ptr<uint8_t>());
  const at::Tensor grey = pixels.to(at::kFloat).mean(3);
  const at::Tensor around =
      at::avg_pool2d(grey, 7, 1, 3, /*ceil_mode=*/false, /*count_include_pad=*/false);
  const at::Tensor detail = nn::unit_length(grey.sub(around).flatten(1));
  return detail[0].dot(detail[1]).item<double>();
} catch (const image::BrokenImage&) {
  return 0;
}

}  // namespace swav::commands

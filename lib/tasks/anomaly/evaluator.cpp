#include "tasks/anomaly/evaluator.h"

#include <cmath>
#include <map>
#include <ranges>

#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "eval/metrics/auroc.h"
#include "ops/convolution.h"

namespace swav::tasks {
namespace {

// Pixels are counted by score / (1 + score), which resolves 1/16,384 at the threshold.
constexpr int64_t pixel_bins = 1 << 16;

// [bins, 2]: the clean pixels and those of defects.
at::Tensor count_pixels(const eval::DenseImage& image, std::span<const uint8_t> defects) {
  const image::Image& picture = image.source.image;
  const at::Tensor scores =
      ops::resize(image.outputs.front().contiguous(), picture.height, picture.width, false).cpu();
  const at::Tensor counts = at::zeros({pixel_bins, 2}, at::kLong);
  auto* cells = counts.data_ptr<int64_t>();
  for (const auto* score = scores.const_data_ptr<float>(); const uint8_t is_defect : defects) {
    ++cells[2 * std::llround((pixel_bins - 1.0) * *score / (1.0 + *score)) + is_defect];
    ++score;
  }
  return counts;
}

double pixel_auroc(const at::Tensor& counts) {
  std::vector<eval::ScoreCount> bins;
  bins.reserve(pixel_bins);
  const auto cells = counts.accessor<int64_t, 2>();
  for (int64_t bin = 0; bin < pixel_bins; ++bin)
    bins.push_back({1.0 * bin, 1.0 * cells[bin][0], 1.0 * cells[bin][1]});
  return eval::auroc(bins);
}

struct Flagged {
  double images = 0;
  double over = 0;  // the threshold

  void add(double score) {
    ++images;
    over += score > 1;
  }
  double percent() const { return 100 * over / images; }
};

// `scored` has a row for each image: whether it was read, and its score.
eval::Metrics image_metrics(const at::Tensor& scored, const dataset::ImageSet& images,
                            const AnomalyTruth& truth) {
  std::vector<eval::ScoreCount> counts;
  std::array<Flagged, 2> by_verdict;
  std::vector<Flagged> by_class(images.classes().size());
  const auto rows = scored.accessor<double, 2>();
  std::map<int64_t, std::pair<int64_t, double>> files;  // the label, and the highest tile's score
  for (int64_t image = 0; image < images.size(); ++image) {
    if (rows[image][0] == 0) continue;
    if (!std::isfinite(rows[image][1])) return {{"auroc", NAN}, {"images", 1}};
    auto& file = files[images.entry(image)];
    file = {images.label(image), std::max(file.second, rows[image][1])};
  }
  for (const auto& [label, score] : files | std::views::values) {
    const bool is_anomaly = truth.is_anomaly(label);
    counts.push_back({score, 1.0 * !is_anomaly, 1.0 * is_anomaly});
    by_verdict.at(is_anomaly).add(score);
    by_class[label].add(score);
  }
  const auto& [normal, anomalous] = by_verdict;
  eval::Metrics metrics;
  if (normal.images > 0 && anomalous.images > 0) {
    metrics = {{"auroc", 100 * eval::auroc(counts)}, {"trivial_auroc", 50}};
  } else if (!counts.empty()) {
    log::warn("AUROC takes good images and anomalies, and {} has no {} to score",
              images.source().string(), normal.images > 0 ? "anomaly" : "good image");
  }
  if (normal.images > 0) metrics.emplace_back("false_alarm_rate", normal.percent());
  if (anomalous.images > 0) metrics.emplace_back("recall", anomalous.percent());
  metrics.emplace_back("images", counts.size());
  metrics.emplace_back("anomalies", anomalous.images);
  for (int64_t label = 0; label < std::ssize(by_class); ++label) {
    if (truth.is_anomaly(label) && by_class[label].images > 0)
      metrics.emplace_back(eval::metric_of_class("recall", images.classes()[label]),
                           by_class[label].percent());
  }
  return metrics;
}

eval::Metrics score_anomalies(const eval::DenseHead& head, const AnomalyTruth& truth,
                              const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const at::Tensor scored = at::zeros({images.size(), 2}, at::kDouble);
  const at::Tensor pixels = at::zeros({pixel_bins, 2}, at::kLong);
  eval::for_each_dense(extractor, head, images, [&](const eval::DenseImage& image) {
    const double score = anomaly_score(image);
    at::Tensor own;
    if (truth.has_masks() && std::isfinite(score))
      own = count_pixels(image, truth.defects(images, image.index, image.source.image));
    return [&, own, score, index = image.index] {
      scored[index][0].fill_(1);
      scored[index][1].fill_(score);
      if (own.defined()) pixels.add_(own);
    };
  });
  extractor.world.host().sum(scored);
  extractor.world.host().sum(pixels);
  eval::Metrics metrics = image_metrics(scored, images, truth);
  if (const double area = pixel_auroc(pixels); !std::isnan(area))
    metrics.emplace(metrics.begin() + 1, "pixel_auroc", 100 * area);
  return metrics;
}

class AnomalyEvaluator : public eval::Evaluator {
 public:
  AnomalyEvaluator(const eval::DenseHead& head, AnomalyTruth truth)
      : Evaluator(truth.images()), head_(head), truth_(std::move(truth)) {}

 private:
  // The anomalies that look like a good training image are the hardest, so they must stay.
  bool may_leak(int64_t image) const override { return !truth_.is_anomaly(images().label(image)); }

  eval::Metrics score(const eval::Extractor& extractor) override {
    return score_anomalies(head_, truth_, extractor, images());
  }

  const eval::DenseHead& head_;
  AnomalyTruth truth_;
};

}  // namespace

// Upwards, so that what is over the threshold stays so.
double anomaly_score(const eval::DenseImage& image) {
  return std::ceil(1e6 * image.outputs.front().max().item<double>()) / 1e6;
}

std::unique_ptr<eval::Evaluator> anomaly_evaluator(const eval::DenseHead& head,
                                                   AnomalyTruth truth) {
  return std::make_unique<AnomalyEvaluator>(head, std::move(truth));
}

}  // namespace swav::tasks

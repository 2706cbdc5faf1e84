#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "eval/extractor.h"
#include "eval/metrics/confusion.h"

namespace swav::eval {

using Metrics = std::vector<std::pair<std::string, double>>;

// The metric must exist.
inline double value_of(const Metrics& metrics, std::string_view name) {
  return std::ranges::find(metrics, name, &Metrics::value_type::first)->second;
}

// `iou/road`: the name of one class's metric.
std::string metric_of_class(std::string_view metric, std::string_view name);

// Held-out images, and the metrics that a model gets on them: during a run, or in `eval`.
class Evaluator {
 public:
  explicit Evaluator(dataset::ImageSet images) : images_(std::move(images)) {}
  virtual ~Evaluator() = default;

  // Leaves out the images that may leak and are not `unseen`, and counts them in the metric
  // `overlap_images`. If those are all that may leak, the user has asked for a score on the
  // training images, and the metric `all_seen` marks it as one.
  void keep_unseen(std::span<const int64_t> unseen);

  // Whether images may be left out so. A list of pairs is a protocol of its own.
  virtual bool scores_each_image() const { return true; }

  // Each readable image counts once, and every rank gets the result, which has a NaN if the model
  // gives one. Broken images are named the first time. Throws Interrupted on a stop signal, and
  // Outage if over 1% of the images have gone since then.
  Metrics run(Extractor extractor);

  // Those that are scored.
  const dataset::ImageSet& images() const { return images_; }

  // A hash of the images and their labels.
  virtual uint64_t fingerprint() const { return images().fingerprint(); }

  // What the user should know of the images, as sentences.
  virtual std::vector<std::string> notes() const { return images().notes(); }

  // Of the last run, if it gave each image a class.
  const std::optional<Confusion>& confusion() const { return confusion_; }

 protected:
  // From each rank's own outcomes.
  const Confusion& note_outcomes(std::span<const Outcome> own, const dist::World& world);

 private:
  // Whether the image's score would be too good if training had one like it.
  virtual bool may_leak(int64_t /*image*/) const { return true; }

  virtual Metrics score(const Extractor& extractor) = 0;

  dataset::ImageSet images_;
  Metrics overlap_;
  std::optional<Confusion> confusion_;
  std::optional<int64_t> first_left_out_;
};

// Scores are in percent.

// The backbone's `knn_top1`, `knn_top5`, `knn_chance`, `linear_top1`,
// `linear_top5`, `majority_top1`, and the counts `classes`, `train_images` and `test_images`.
// The confusion is the probe's. Test images that belong with a training image are left out. Throws
// InputError if a set has no labels, or the classes differ.
std::unique_ptr<Evaluator> backbone_evaluator(const fs::path& train, const fs::path& test,
                                              const KnnRule& rule, const image::Reading& reading,
                                              const dist::World& world);

// The same without the probe and with `knn_images`, the number classified, on at most `most` of
// each set. Without `test`, each training image is classified by those that it does not belong
// with.
std::unique_ptr<Evaluator> knn_evaluator(const fs::path& train, const std::optional<fs::path>& test,
                                         KnnRule rule, std::optional<int64_t> most,
                                         const image::Reading& reading, const dist::World& world);

// The head's `loss` (plain cross-entropy), `top1`, `top5`, `mean_class_top1`, `majority_top1`,
// `images`, and unless there are many classes each one's `recall` and `precision`, for a set whose
// labels follow its classes.
std::unique_ptr<Evaluator> classifier_evaluator(dataset::ImageSet images);

constexpr double usual_false_accept_rate = 0.001;

// The head's `pair_accuracy`, `pair_accuracy_std` and `pair_tar`, for a list of pairs.
std::unique_ptr<Evaluator> pair_evaluator(const fs::path& list, double false_accept_rate,
                                          image::Reading reading);

}  // namespace swav::eval

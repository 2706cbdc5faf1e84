#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "eval/extractor.h"

namespace swav::eval {

using Metrics = std::vector<std::pair<std::string, double>>;

// One that is there.
inline double value_of(const Metrics& metrics, std::string_view name) {
  return std::ranges::find(metrics, name, &Metrics::value_type::first)->second;
}

// Held-out images, and the metrics that a model gets on them: during a run, or in `eval`.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  // Each readable image counts once, and every rank gets the result, which has a NaN if the model
  // gives one. Broken images are named the first time. Throws Interrupted on a stop signal, and
  // Outage if over 1% of the images have gone since then.
  Metrics run(Extractor extractor);

  // Those that are scored.
  virtual const dataset::ImageSet& images() const = 0;

  // A hash of the images and the right answers.
  virtual uint64_t fingerprint() const { return images().fingerprint(); }

  // What the user should know of the images, as sentences.
  virtual std::vector<std::string> notes() const { return images().notes(); }

 private:
  virtual Metrics score(const Extractor& extractor) = 0;

  std::optional<int64_t> first_left_out_;
};

// Scores are in percent.

// The backbone's `knn_top1`, `knn_top5`, `knn_chance`, `linear_top1`,
// `linear_top5`, `majority_top1`, and the counts `classes`, `train_images` and `test_images`.
// Throws InputError if a set has no labels, or the classes differ.
std::unique_ptr<Evaluator> backbone_evaluator(const fs::path& train, const fs::path& test,
                                              const KnnRule& rule, const image::Reading& reading);

// The same without the probe and with `knn_images`, the number classified, on at most `most` of
// each set. Without `test`, each training image is classified by the others.
std::unique_ptr<Evaluator> knn_evaluator(const fs::path& train, const std::optional<fs::path>& test,
                                         KnnRule rule, std::optional<int64_t> most,
                                         const image::Reading& reading);

// The head's `loss` (plain cross-entropy), `top1`, `top5`, `mean_class_top1` and `images`, for a
// set whose labels follow its classes.
std::unique_ptr<Evaluator> classifier_evaluator(dataset::ImageSet images);

constexpr double usual_false_accept_rate = 0.001;

// The head's `pair_accuracy`, `pair_accuracy_std` and `pair_tar`, for a list of pairs.
std::unique_ptr<Evaluator> pair_evaluator(const fs::path& list, double false_accept_rate,
                                          image::Reading reading);

}  // namespace swav::eval

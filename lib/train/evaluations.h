#pragma once

#include <cstdint>
#include <optional>

#include "train/interval.h"
#include "train/learner.h"
#include "train/logger.h"

namespace swav::train {

// The evaluator of monitor.knn; null if that is off.
std::unique_ptr<eval::Evaluator> open_knn(const Settings& settings, const dist::World& world);

// Evaluation on held-out images: the kNN monitor, and the method's own validation. The validation
// metric picks the best checkpoint, or else kNN does, step 0 included. All ranks make every call.
class Evaluations {
 public:
  using Set = int64_t;  // a bit for each kind; 0 is none

  // Adds its tensors to the learner's state. `knn` may be null.
  Evaluations(const Job& job, const dist::World& world, Learner& learner, eval::Evaluator* knn,
              Logger& logger, RunFolder& folder);

  // Once the state is restored from a checkpoint, of this run or another.
  void resume();

  // By this rank's clock.
  Set due(int64_t steps_completed) const;

  // Those that a signal interrupted, or kNN before the first step.
  Set pending() const { return pending_.item<int64_t>(); }

  void run(Set set, int64_t steps_completed);

  // Logs where the best checkpoint is, if there is one.
  void log_best() const;

 private:
  struct Outcome {
    bool is_best = false;
    std::optional<int64_t> image_size;  // at which it is best, if not the run's
  };

  void drop_training_images();
  std::optional<double> rescore_best();
  eval::Metrics validation_metrics(const eval::Extractor& extractor) const;
  eval::Metrics score_baselines(const eval::Extractor& student) const;
  // These three say whether the result is the best yet. `of` is the fingerprint of its images.
  Outcome score_knn(int64_t step);
  bool validate(int64_t step);
  bool update_best(double score, bool is_lower_better, uint64_t of, int64_t step);

  const Job& job_;
  const dist::World& world_;
  Learner& learner_;
  eval::Evaluator* knn_;
  Logger& logger_;
  RunFolder& folder_;
  std::optional<methods::Validation>& validation_;
  bool is_validation_cleaned_ = false;
  Interval knn_interval_;
  Interval validation_interval_;
  at::Tensor pending_;  // These are CPU scalars. Only rank 0's best_* are valid.
  at::Tensor best_score_;
  at::Tensor best_step_;
  at::Tensor best_fingerprint_;  // of the images and the metric behind best_score_
};

}  // namespace swav::train

#pragma once

#include <cstdint>
#include <optional>

#include "train/interval.h"
#include "train/learner.h"
#include "train/logger.h"

namespace swav::train {

// The evaluator of monitor.knn; null if that is off.
std::unique_ptr<eval::Evaluator> open_knn(const Settings& settings, const dist::World& world);

// The scoring of a run on held-out images: the kNN monitor, and the method's own validation. The
// best checkpoint is by that, or else by kNN, counting step 0. All ranks make every call.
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

  // What a signal abandoned, or kNN before the first step.
  Set owed() const { return owed_.item<int64_t>(); }

  void run(Set set, int64_t steps_completed);

  // Says where the best checkpoint is, if there is one.
  void name_best() const;

 private:
  struct Standing {
    bool is_best = false;
    std::optional<int64_t> image_size;  // at which it is so, if that is not the run's
  };

  void leave_out_seen();
  void recall_best();
  std::optional<double> score_best_again();
  eval::Metrics validation_metrics(const eval::Extractor& extractor) const;
  eval::Metrics score_rivals(const eval::Extractor& student) const;
  // These three say whether the result is the best yet. `of` is the fingerprint of its images.
  Standing score_knn(int64_t step);
  bool validate(int64_t step);
  bool note_score(double score, bool is_lower_better, uint64_t of, int64_t step);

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
  at::Tensor owed_;  // these are scalars on the CPU, and rank 0's best is the true one
  at::Tensor best_score_;
  at::Tensor best_step_;
  at::Tensor best_fingerprint_;  // of the scoring that the score is of
};

}  // namespace swav::train

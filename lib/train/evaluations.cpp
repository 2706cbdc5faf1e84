#include "train/evaluations.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "base/log.h"

namespace swav::train {
namespace {

// Checkpoints hold these values.
constexpr Evaluations::Set knn_bit = 1;
constexpr Evaluations::Set validation_bit = 2;

}  // namespace

Evaluations::Evaluations(const Job& job, const dist::World& world, Learner& learner,
                         monitor::KnnMonitor* knn, Journal& journal, RunFolder& folder)
    : job_(job),
      world_(world),
      learner_(learner),
      knn_(knn),
      journal_(journal),
      folder_(folder),
      judging_(learner.network().method->judging()),
      knn_cadence_(knn ? job.settings.knn->every : job.settings.length, job.steps_per_epoch,
                   job.total_steps),
      validation_cadence_(judging_ ? judging_->every : job.settings.length, job.steps_per_epoch,
                          job.total_steps),
      owed_(
          learner.state().add({"progress.evaluation_is_owed", at::full({}, knn_bit, at::kLong)})) {
  if (!judging_) return;
  best_score_ = learner.state().add({"best.score", at::zeros({}, at::kDouble)});
  best_step_ = learner.state().add({"best.step", at::zeros({}, at::kLong)});
  best_fingerprint_ = learner.state().add({"best.fingerprint", at::zeros({}, at::kLong)});
}

void Evaluations::resume() {
  if (folder_.origin() == RunFolder::Origin::branched) owed_.fill_(knn_bit);
  if (judging_ && world_.is_lead()) recall_best();
}

// The best checkpoint may be later than the one resumed from, or gone.
void Evaluations::recall_best() {
  const fs::path path = checkpoint::best_path(job_.settings.output);
  best_step_.zero_();
  best_fingerprint_.zero_();
  if (!fs::exists(path)) return;
  try {
    const formats::SafetensorsFile file(path);
    checkpoint::verify(file);
    for (const State::Entry& entry : learner_.state().entries()) {
      if (entry.name.starts_with("best.")) entry.tensor.copy_(file.read(entry.name));
    }
  } catch (const InputError& error) {
    log::warn("the next validation will replace the best checkpoint: {}", error.what());
  }
}

Evaluations::Set Evaluations::due(int64_t steps_completed) const {
  return (knn_cadence_.is_due(steps_completed) ? knn_bit : 0) |
         (validation_cadence_.is_due(steps_completed) ? validation_bit : 0);
}

void Evaluations::run(Set set, int64_t steps_completed) {
  owed_.fill_(set);
  if (knn_ && (set & knn_bit) != 0) score_knn(steps_completed);
  owed_.fill_(set & ~knn_bit);
  const bool is_best = judging_ && (set & validation_bit) != 0 && validate(steps_completed);
  owed_.fill_(0);
  if (is_best) folder_.save_best(learner_.network(), steps_completed);
}

void Evaluations::score_knn(int64_t step) {
  const eval::Accuracy accuracy = knn_->score(learner_.extractor());
  journal_.write(
      step,
      {{"knn_top1", accuracy.top1}, {"knn_top5", accuracy.top5}, {"knn_chance", knn_->chance()}});
  log::info("step {}  kNN top-1 {:.1f}% (chance is {:.1f}%)", step, accuracy.top1, knn_->chance());
  knn_cadence_.done();
}

bool Evaluations::validate(int64_t step) {
  const methods::Figures figures = learner_.network().method->validate(learner_.extractor());
  journal_.write(step, {figures.begin(), figures.end()});
  validation_cadence_.done();

  const double score =
      std::ranges::find(figures, judging_->metric, &methods::Figures::value_type::first)->second;
  const double gain = (score - best_score_.item<double>()) * (judging_->is_lower_better ? -1 : 1);
  const auto fingerprint = static_cast<int64_t>(judging_->fingerprint);
  const bool improves =
      std::isfinite(score) && (gain > 0 || best_fingerprint_.item<int64_t>() != fingerprint);
  const bool is_best = world_.agree({world_.is_lead() && improves})[0] != 0;
  if (is_best) {
    best_score_.fill_(score);
    best_step_.fill_(step);
    best_fingerprint_.fill_(fingerprint);
  }
  std::string text;
  for (const auto& [name, value] : figures)
    text += fmt::format("  {} {:.{}g}", name, value, value < 1000 ? 4 : 9);
  log::info("step {}{}{}", step, text, is_best ? "  (best)" : "");
  return is_best;
}

void Evaluations::name_best() const {
  if (!judging_ || best_step_.item<int64_t>() == 0) return;
  log::info("the best {} was {:.4g} at step {}; those weights are in {}", judging_->metric,
            best_score_.item<double>(), best_step_.item<int64_t>(),
            checkpoint::best_path(job_.settings.output).string());
}

}  // namespace swav::train

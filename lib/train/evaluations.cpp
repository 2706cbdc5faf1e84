#include "train/evaluations.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "base/log.h"
#include "dataset/survey.h"

namespace swav::train {
namespace {

// Checkpoints hold these values.
constexpr Evaluations::Set knn_bit = 1;
constexpr Evaluations::Set validation_bit = 2;

}  // namespace

std::unique_ptr<eval::Evaluator> open_knn(const Settings& settings, const dist::World& world) {
  if (!settings.knn) return nullptr;
  auto knn = eval::backbone_evaluator(*settings.knn->train, *settings.knn->test, settings.knn->rule,
                                      /*with_probe=*/false);
  settings.config.blaming("monitor.knn.test", [&] { dataset::require_readable(knn->images()); });
  for (const std::string& note : knn->notes()) log::warn("{}", note);
  world.require_same("kNN image list", std::to_string(knn->fingerprint()));
  return knn;
}

Evaluations::Evaluations(const Job& job, const dist::World& world, Learner& learner,
                         eval::Evaluator* knn, Logger& logger, RunFolder& folder)
    : job_(job),
      world_(world),
      learner_(learner),
      knn_(knn),
      logger_(logger),
      folder_(folder),
      validation_(learner.objective().setup.validation),
      knn_interval_(knn ? job.settings.knn->every : job.settings.length, job.steps_per_epoch,
                    job.total_steps),
      validation_interval_(validation_ ? validation_->every : job.settings.length,
                           job.steps_per_epoch, job.total_steps),
      owed_(
          learner.state().add({"progress.evaluation_is_owed", at::full({}, knn_bit, at::kLong)})) {
  if (!validation_) return;
  best_score_ = learner.state().add({"best.score", at::zeros({}, at::kDouble)});
  best_step_ = learner.state().add({"best.step", at::zeros({}, at::kLong)});
  best_fingerprint_ = learner.state().add({"best.fingerprint", at::zeros({}, at::kLong)});
}

void Evaluations::resume() {
  if (folder_.origin() == RunFolder::Origin::branched) owed_.fill_(knn_bit);
  if (validation_ && world_.is_lead()) recall_best();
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
  return (knn_interval_.is_due(steps_completed) ? knn_bit : 0) |
         (validation_interval_.is_due(steps_completed) ? validation_bit : 0);
}

void Evaluations::run(Set set, int64_t steps_completed) try {
  owed_.fill_(set);
  if (knn_ && (set & knn_bit) != 0) score_knn(steps_completed);
  owed_.fill_(set & ~knn_bit);
  const bool is_best = validation_ && (set & validation_bit) != 0 && validate(steps_completed);
  owed_.fill_(0);
  if (is_best) folder_.save_best(learner_.model(), steps_completed);
} catch (const InputError& error) {
  // The images were found readable when the job began.
  if (steps_completed > folder_.first_step()) throw Outage("{}", error.what());
  throw;
}

void Evaluations::score_knn(int64_t step) {
  const eval::Metrics metrics = knn_->run(learner_.extractor());
  logger_.write(step, {metrics.begin(), metrics.end()});
  log::info("step {}  kNN top-1 {:.1f}% (chance is {:.1f}%)", step,
            eval::value_of(metrics, "knn_top1"), eval::value_of(metrics, "knn_chance"));
  knn_interval_.done();
}

bool Evaluations::validate(int64_t step) {
  const eval::Extractor extractor = learner_.extractor();
  eval::Metrics metrics;
  for (const auto& evaluator : validation_->evaluators) {
    for (const auto& [name, value] : evaluator->run(extractor))
      metrics.emplace_back("val_" + name, value);
  }
  logger_.write(step, {metrics.begin(), metrics.end()});
  validation_interval_.done();

  const double score = eval::value_of(metrics, validation_->metric);
  const double gain =
      (score - best_score_.item<double>()) * (validation_->is_lower_better ? -1 : 1);
  const auto fingerprint = static_cast<int64_t>(validation_->fingerprint);
  const bool improves =
      std::isfinite(score) && (gain > 0 || best_fingerprint_.item<int64_t>() != fingerprint);
  const bool is_best = world_.agree({world_.is_lead() && improves})[0] != 0;
  if (is_best) {
    best_score_.fill_(score);
    best_step_.fill_(step);
    best_fingerprint_.fill_(fingerprint);
  }
  std::string text;
  for (const auto& [name, value] : metrics)
    text += fmt::format("  {} {:.{}g}", name, value, value < 1000 ? 4 : 9);
  log::info("step {}{}{}", step, text, is_best ? "  (best)" : "");
  return is_best;
}

void Evaluations::name_best() const {
  if (!validation_ || best_step_.item<int64_t>() == 0) return;
  log::info("the best {} was {:.4g} at step {}; those weights are in {}", validation_->metric,
            best_score_.item<double>(), best_step_.item<int64_t>(),
            checkpoint::best_path(job_.settings.output).string());
}

}  // namespace swav::train

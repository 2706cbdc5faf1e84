#include "train/evaluations.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>

#include "base/hash.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "dataset/survey.h"
#include "eval/groups/overlap.h"

namespace swav::train {
namespace {

// Checkpoints hold these values.
constexpr Evaluations::Set knn_bit = 1;
constexpr Evaluations::Set validation_bit = 2;

constexpr uint64_t knn_set_numbers = 1'000'000;  // which any reader of metrics.jsonl holds exactly

}  // namespace

std::unique_ptr<eval::Evaluator> open_knn(const Settings& settings, const dist::World& world) {
  if (!settings.knn) return nullptr;
  const KnnOptions& options = *settings.knn;
  auto knn = eval::knn_evaluator(options.images ? *options.images : *options.train, options.test,
                                 options.rule, options.sample, settings.data.reading, world);
  settings.config.blaming(options.images ? "monitor.knn.images" : "monitor.knn.test",
                          [&] { dataset::require_readable(knn->images()); });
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
      knn_interval_(knn ? job.settings.knn->every : job.settings.length, job),
      validation_interval_(validation_ ? validation_->every : job.settings.length, job),
      pending_(
          learner.state().add({"progress.evaluation_is_owed", at::full({}, knn_bit, at::kLong)})) {
  if (!validation_ && !knn_) return;
  best_score_ = learner.state().add({"best.score", at::zeros({}, at::kDouble)});
  best_step_ = learner.state().add({"best.step", at::zeros({}, at::kLong)});
  best_fingerprint_ = learner.state().add({"best.fingerprint", at::zeros({}, at::kLong)});
}

void Evaluations::resume() {
  if (folder_.origin() == RunFolder::Origin::branched) pending_.fill_(knn_bit);
  if (!best_score_.defined() || !world_.is_lead()) return;
  // The best checkpoint may be later than the one resumed from, or gone.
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
    log::warn("the next evaluation will replace the best checkpoint: {}", error.what());
  }
}

Evaluations::Set Evaluations::due(int64_t steps_completed) const {
  return (knn_interval_.is_due(steps_completed) ? knn_bit : 0) |
         (validation_interval_.is_due(steps_completed) ? validation_bit : 0);
}

void Evaluations::run(Set set, int64_t steps_completed) try {
  pending_.fill_(set);
  Outcome outcome;
  if (knn_ && (set & knn_bit) != 0) outcome = score_knn(steps_completed);
  pending_.fill_(set & ~knn_bit);
  if (validation_ && (set & validation_bit) != 0) outcome = {validate(steps_completed)};
  pending_.fill_(0);
  if (outcome.is_best) folder_.save_best(learner_.model(), steps_completed, outcome.image_size);
} catch (const InputError& error) {
  // The images were found readable when the job began.
  if (steps_completed > folder_.first_step()) throw Outage("{}", error.what());
  throw;
}

// The baselines are the initial weights at their own image size, and the teacher.
eval::Metrics Evaluations::score_baselines(const eval::Extractor& student) const {
  eval::Metrics scores;
  const auto add = [&](std::string_view name, const model::Model& model, image::View view) {
    const eval::Extractor extractor{
        .model = model,
        .hardware = student.hardware,
        .world = world_,
        .batch_size = eval::inference_batch(model, student.hardware.device, view.size),
        .view = view};
    const double score = eval::value_of(knn_->run(extractor), "knn_top1");
    log::info("the {} scores {:.1f}% by kNN, at {} pixels", name, score, view.size);
    scores.emplace_back(fmt::format("{}_knn_top1", name), score);
    scores.emplace_back(fmt::format("{}_size", name), view.size);
  };
  const std::optional<int64_t> size = job_.settings.knn->start_size;
  if (job_.settings.model.init && size && *size != student.model.spec.view.size)
    add("start", student.model,
        image::View::of(student.model.spec.view.kind, static_cast<int>(*size)));
  if (const model::Model* teacher = learner_.objective().setup.teacher)
    add("teacher", *teacher, teacher->spec.view);
  return scores;
}

Evaluations::Outcome Evaluations::score_knn(int64_t step) {
  const eval::Extractor extractor = learner_.extractor();
  eval::Metrics metrics = knn_->run(extractor);
  const eval::KnnRule& rule = job_.settings.knn->rule;
  const uint64_t set =
      hash(fmt::format("{} {} {}", knn_->fingerprint(), rule.neighbours, rule.temperature));
  metrics.emplace_back("knn_set", set % knn_set_numbers);
  if (step == 0) std::ranges::copy(score_baselines(extractor), std::back_inserter(metrics));
  logger_.write(step, {metrics.begin(), metrics.end()});

  const double score = eval::value_of(metrics, "knn_top1");
  const auto start =
      std::ranges::find(metrics, "start_knn_top1", [](auto& one) { return one.first; });
  const bool is_better_at_own_size = start != metrics.end() && start->second > score;
  const double best = is_better_at_own_size ? start->second : score;
  const bool is_best = !validation_ && update_best(best, /*is_lower_better=*/false, set, step);
  log::info("step {}  kNN top-1 {:.1f}% (chance is {:.1f}%){}", step, score,
            eval::value_of(metrics, "knn_chance"), is_best ? "  (best)" : "");
  knn_interval_.done();
  return {is_best, is_better_at_own_size ? job_.settings.knn->start_size : std::nullopt};
}

// Evaluates the best checkpoint on the current images, with its weights swapped in meanwhile.
std::optional<double> Evaluations::rescore_best() {
  State weights;
  std::vector<at::Tensor> own;
  eval::Extractor extractor = learner_.extractor();
  for (const State::Entry& entry : learner_.state().entries()) {
    if (!learner_.model().is_weight(entry)) continue;
    own.push_back(
        weights.add(entry).detach().to(at::kCPU, entry.tensor.scalar_type(), false, true));
  }
  const auto put_back = c10::make_scope_exit([&] {
    for (size_t i = 0; i < own.size(); ++i) weights.entries()[i].tensor.detach().copy_(own[i]);
  });
  try {
    const auto best =
        checkpoint::Checkpoint::open(checkpoint::best_path(job_.settings.output), world_.host());
    best.restore(weights, world_.host());
    const auto size = static_cast<int>(weights::keys::image_size.in(best.info().metadata).value());
    extractor.view = image::View::of(extractor.model.spec.view.kind, size);
  } catch (const InputError& error) {
    log::warn("the best checkpoint cannot be scored again, and will be replaced: {}", error.what());
    return std::nullopt;
  }
  return validation_ ? eval::value_of(validation_metrics(extractor), validation_->metric)
                     : eval::value_of(knn_->run(extractor), "knn_top1");
}

// In a tie the later step wins, since it has trained for longer.
bool Evaluations::update_best(double score, bool is_lower_better, uint64_t of, int64_t step) {
  const auto fingerprint = static_cast<int64_t>(of);
  const auto earlier = best_fingerprint_.item<int64_t>();
  if (world_.agree({world_.is_lead() && earlier != 0 && earlier != fingerprint})[0] != 0) {
    if (const std::optional<double> again = rescore_best(); again && std::isfinite(*again)) {
      log::info(
          "the images or the metric have changed; the best checkpoint, of step {}, now scores "
          "{:.4g}",
          best_step_.item<int64_t>(), *again);
      best_score_.fill_(*again);
      best_fingerprint_.fill_(fingerprint);
    }
  }
  const double gain = (score - best_score_.item<double>()) * (is_lower_better ? -1 : 1);
  const bool improves =
      std::isfinite(score) && (gain >= 0 || best_fingerprint_.item<int64_t>() != fingerprint);
  if (world_.agree({world_.is_lead() && improves})[0] == 0) return false;
  best_score_.fill_(score);
  best_step_.fill_(step);
  best_fingerprint_.fill_(fingerprint);
  return true;
}

eval::Metrics Evaluations::validation_metrics(const eval::Extractor& extractor) const {
  eval::Metrics metrics;
  for (const auto& evaluator : validation_->evaluators) {
    for (const auto& [name, value] : evaluator->run(extractor))
      metrics.emplace_back("val_" + name, value);
  }
  return metrics;
}

// It reads the training images, so it waits for the first validation.
void Evaluations::drop_training_images() {
  if (is_validation_cleaned_) return;
  for (const auto& evaluator : validation_->evaluators) {
    if (!evaluator->scores_each_image()) continue;
    const int64_t before = evaluator->images().size();
    evaluator->keep_unseen(eval::unseen_in(evaluator->images(), job_.images, world_));
    if (evaluator->images().size() < before) validation_->fingerprint ^= evaluator->fingerprint();
  }
  is_validation_cleaned_ = true;
}

bool Evaluations::validate(int64_t step) {
  drop_training_images();
  const eval::Metrics metrics = validation_metrics(learner_.extractor());
  logger_.write(step, {metrics.begin(), metrics.end()});
  validation_interval_.done();

  const bool is_best = update_best(eval::value_of(metrics, validation_->metric),
                                   validation_->is_lower_better, validation_->fingerprint, step);
  std::string text;
  for (const auto& [name, value] : metrics) {
    if (name.find('/') == std::string::npos && (value != 0 || name != "val_overlap_images"))
      text += fmt::format("  {} {:.{}g}", name, value, value < 1000 ? 4 : 9);
  }
  log::info("step {}{}{}", step, text, is_best ? "  (best)" : "");
  return is_best;
}

void Evaluations::log_best() const {
  if (!best_score_.defined() || best_fingerprint_.item<int64_t>() == 0) return;
  log::info(
      "the best {} was {:.4g} at step {}; commands given the run folder use those weights, in {}",
      validation_ ? validation_->metric : "knn_top1", best_score_.item<double>(),
      best_step_.item<int64_t>(), checkpoint::best_path(job_.settings.output).string());
}

}  // namespace swav::train

#include "tools/dry_run.h"

#include "dataset/survey.h"
#include "train/evaluations.h"
#include "train/checks/preflight.h"

namespace swav::tools {

std::string dry_run(const train::Settings& settings, int ranks) {
  const train::Job job(settings, ranks);
  settings.config.blaming("data.path", [&] { dataset::require_readable(job.images); });
  const dist::World world;
  // Loading model.init takes real tensors.
  const train::Objective objective(job, world, settings.model.init ? at::kCPU : at::kMeta);
  objective.load_init(world);
  train::open_knn(settings, world);
  train::give_advice(job, objective);

  std::vector<std::string> facts = {
      fmt::format("images: {}", job.images.size()),
      fmt::format("steps: {}, at {} an epoch", job.total_steps, job.steps_per_epoch),
      fmt::format("parameters: {}", objective.model.parameter_count()),
      fmt::format("ranks: {}, with {} images each in a step", ranks, job.images_per_rank),
      fmt::format("learning rate after warm-up: {:.6g}",
                  settings.optim.lr * settings.optim.batch_factor(settings.batch_size))};
  if (job.piece < job.images_per_rank) {
    facts.push_back(fmt::format("pieces: {} a step on each rank, of {} images",
                                (job.images_per_rank + job.piece - 1) / job.piece, job.piece));
  }
  if (objective.model.backbone->has_batch_norm()) {
    facts.push_back(fmt::format("batch norm sees: {} images at a time",
                                model::batch_norm_images(settings.model, job.piece, ranks)));
  }
  std::ranges::copy(objective.setup.facts, std::back_inserter(facts));

  std::string text = job.settings.config.yaml() + '\n';
  for (const std::string& fact : facts) text += fmt::format("# {}\n", fact);
  return text;
}

}  // namespace swav::tools

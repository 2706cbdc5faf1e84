#include "train/dry_run.h"

#include "dataset/survey.h"
#include "train/checks/preflight.h"
#include "train/evaluations.h"

namespace swav::train {

std::string dry_run(const Settings& settings, int ranks) {
  const Job job(settings, ranks);
  settings.config.blaming("data.path", [&] { dataset::require_readable(job.images); });
  const dist::World world;
  // Loading model.init takes real tensors.
  const Objective objective(job, world, settings.model.init ? at::kCPU : at::kMeta);
  objective.load_init(world);
  open_knn(settings, world);
  warn_about_settings(job, objective);

  std::vector<std::string> summary = {
      fmt::format("images: {}", job.images.size()),
      fmt::format("steps: {}, at {} an epoch", job.total_steps, job.steps_per_epoch),
      fmt::format("parameters: {}", objective.model.parameter_count()),
      fmt::format("ranks: {}, with {} images each in a step", ranks, job.images_per_rank),
      fmt::format("learning rate after warm-up: {:.6g}",
                  settings.optim.lr * settings.optim.batch_factor(settings.batch_size))};
  if (job.micro_batch < job.images_per_rank) {
    summary.push_back(fmt::format("micro-batches: {} a step on each rank, of {} images",
                                  (job.images_per_rank + job.micro_batch - 1) / job.micro_batch,
                                  job.micro_batch));
  }
  if (objective.model.backbone->has_batch_norm()) {
    summary.push_back(
        fmt::format("batch norm sees: {} images at a time",
                    model::batch_norm_images(settings.model, job.micro_batch, ranks)));
  }
  std::ranges::copy(objective.setup.summary, std::back_inserter(summary));

  std::string text = job.settings.config.yaml() + '\n';
  for (const std::string& line : summary) text += fmt::format("# {}\n", line);
  return text;
}

}  // namespace swav::train

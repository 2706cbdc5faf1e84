#include "train/dry_run.h"

#include "train/advice.h"
#include "train/network.h"

namespace swav::train {

std::string dry_run(const Settings& settings, int ranks) {
  const Job job(settings, ranks);
  const dist::World world;
  // Loading model.init takes real tensors.
  const Network network(job, world, settings.model.init ? at::kCPU : at::kMeta);
  network.load_init(settings, world);
  if (settings.knn) monitor::KnnMonitor check(*settings.knn);
  give_advice(job, *network.method);

  std::vector<std::string> facts = {
      fmt::format("images: {}", job.images.size()),
      fmt::format("steps: {}, at {} an epoch", job.total_steps, job.steps_per_epoch),
      fmt::format("parameters: {}", network.parameter_count()),
      fmt::format("ranks: {}, with {} images each in a step", ranks, job.images_per_rank),
      fmt::format("learning rate after warm-up: {:.6g}",
                  settings.optim.lr * settings.optim.batch_factor(settings.batch_size))};
  if (job.piece < job.images_per_rank) {
    facts.push_back(fmt::format("pieces: {} a step on each rank, of {} images",
                                (job.images_per_rank + job.piece - 1) / job.piece, job.piece));
  }
  if (settings.model.norm == model::NormKind::batch && !settings.model.freeze_backbone) {
    facts.push_back(fmt::format("batch norm sees: {} images at a time",
                                model::batch_norm_images(settings.model, job.piece, ranks)));
  }
  std::ranges::copy(network.method->describe(), std::back_inserter(facts));

  std::string text = settings.config.yaml() + '\n';
  for (const std::string& fact : facts) text += fmt::format("# {}\n", fact);
  return text;
}

}  // namespace swav::train

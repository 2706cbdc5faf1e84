#include "train/checks/preflight.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"

namespace swav::train {
namespace {

constexpr int64_t images_sampled = 9;

void check_durations(const Job& job) {
  const config::Resolved& config = job.settings.config;
  for (const config::Option& option : config.options) {
    const bool matters = option.is_active && option.key != "schedule.horizon" &&
                         !(option.is_harmless && option.place.empty());
    if (!matters || !option.duration || option.duration->is_clock_time()) continue;
    if (option.duration->steps(job.steps_per_epoch) <= job.total_steps) continue;
    log::warn("{} is {}, longer than the run's {}; shorten it or raise train.length",
              config.mention(option.key), option.value, count_of(job.total_steps, "step"));
  }
}

void check_schedule(const Job& job) {
  const Settings& settings = job.settings;
  const optim::Schedule& schedule = settings.schedule;
  for (const config::Duration& milestone : schedule.milestones) {
    if (schedule.name != optim::Schedule::Name::step ||
        milestone.steps(job.steps_per_epoch) <= job.total_steps)
      continue;
    log::warn("{} has {}, after the run's end; lower it or raise train.length",
              settings.config.mention("schedule.milestones"), milestone.text());
  }
  if (schedule.name == optim::Schedule::Name::cosine && schedule.final_lr > settings.optim.lr) {
    log::warn("{} is above optim.lr, so the learning rate will rise; {:.3g} is usual",
              settings.config.mention("schedule.final_lr"), settings.optim.lr / 1000);
  }
}

void check_batch_norm(const Job& job) {
  const int64_t wanted = job.settings.model.batch_norm_images.value_or(0);
  const int64_t group = model::batch_norm_images(job.settings.model, job.micro_batch, job.ranks);
  if (group >= std::min(wanted, job.micro_batch * job.ranks)) return;
  log::warn("{} leaves batch norm groups of {}, not {}; make it a multiple of {}",
            job.settings.config.mention("train.micro_batch"), count_of(group, "image"), wanted,
            wanted);
}

void check_crops(const Job& job, const dataset::Survey& survey) {
  const int size = job.settings.augment.largest_size();
  const auto side =
      static_cast<int>(std::sqrt(1.0 * survey.widths.quantile(0.5) * survey.heights.quantile(0.5)));
  if (side == 0 || size <= 2 * side) return;
  log::warn(
      "{} asks for {} pixels of images that have about {}, which only costs time; use a size "
      "of {}, or let `swav-train init` choose",
      job.settings.config.mention("augment.crops"), size, side, side);
}

}  // namespace

void warn_about_settings(const Job& job, const Objective& objective) {
  const Settings& settings = job.settings;
  for (const std::string& note : job.images.notes()) log::warn("{}", note);
  check_durations(job);
  check_schedule(job);
  check_batch_norm(job);
  for (const std::string& warning : objective.setup.advice) log::warn("{}", warning);
  if (settings.schedule.warmup.steps(job.steps_per_epoch) == job.total_steps) {
    log::warn("{} is the whole run, so the learning rate never decays; 5% of it is usual",
              settings.config.mention("schedule.warmup"));
  }
  const dataset::Survey survey = dataset::survey(dataset::sample(job.images, images_sampled), 1);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (settings.model.init) return;  // Pretrained weights fix the stem and the image size.
  if (settings.model.freeze_backbone) {
    log::warn("{} keeps a random backbone; set model.init to pretrained weights",
              settings.config.mention("model.freeze_backbone"));
  }
  check_crops(job, survey);
  for (const auto& [key, problem] :
       objective.model.backbone->advice(settings.augment.largest_size()))
    log::warn("{} {}", settings.config.mention("model." + key), problem);
}

}  // namespace swav::train

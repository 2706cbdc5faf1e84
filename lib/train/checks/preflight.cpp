#include "train/checks/preflight.h"

#include <cmath>

#include "base/log.h"
#include "dataset/survey.h"
#include "train/learner.h"

namespace swav::train {
namespace {

constexpr int64_t images_sampled = 9;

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

void give_advice(const Job& job, const Objective& objective) {
  const Settings& settings = job.settings;
  for (const std::string& warning : job.warnings()) log::warn("{}", warning);
  for (const std::string& warning : objective.setup.advice) log::warn("{}", warning);
  if (settings.schedule.warmup.steps(job.steps_per_epoch) == job.total_steps) {
    log::warn("{} is the whole run, so the rate never falls; a twentieth of it is usual",
              settings.config.mention("schedule.warmup"));
  }
  const dataset::Survey survey = dataset::survey(dataset::sample(job.images, images_sampled), 1);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (settings.model.init) return;  // The weights have chosen the stem and the size.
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

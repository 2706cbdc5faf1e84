#include "train/job.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"

namespace swav::train {
namespace {

int64_t share_of_batch(const Settings& settings, int ranks) {
  const int64_t batch = settings.batch_size;
  if (batch % ranks == 0) return batch / ranks;
  const int64_t below = batch / ranks * ranks;
  settings.config.refuse(
      "train.batch_size",
      fmt::format("is {}, which does not divide among {} ranks; {}{} would", batch, ranks,
                  below > 0 ? fmt::format("{} or ", below) : "", below + ranks));
}

dataset::ImageSet open_all_images(const Settings& settings, const fs::path& listing) {
  const loader::DataOptions& data = settings.data;
  const methods::Builder& builder = settings.method.builder;
  if (!data.reading.is_rgb() && !data.reading.has_statistics())
    throw InputError("these bands have no data.band_mean and data.band_std; give both");
  if (!builder.open) return dataset::ImageSet::open(*data.path, listing).read_as(data.reading);
  return builder.open({*data.path, data.targets, data.reading, listing}, builder.label_share,
                      settings.seed);
}

}  // namespace

dataset::ImageSet open_images(const Settings& settings, const fs::path& listing) {
  dataset::ImageSet all = open_all_images(settings, listing);
  if (settings.data.sample.value_or(all.size()) >= all.size()) return all;
  log::info("taking {} of the {} (data.sample)", with_commas(*settings.data.sample),
            count_of(all.size(), "image"));
  return dataset::sample(all, *settings.data.sample);
}

Job::Job(Settings job_settings, int rank_count)
    : settings(std::move(job_settings)),
      ranks(rank_count),
      images_per_rank(share_of_batch(settings, ranks)),
      micro_batch(std::min(settings.micro_batch.value_or(images_per_rank), images_per_rank)),
      images(settings.config.blaming("data.path",
                                     [&] { return open_images(settings, listing_file()); })),
      sampler(settings.config.blaming(
          "train.batch_size",
          [&] { return loader::Sampler(settings.seed, images.size(), settings.batch_size); })),
      steps_per_epoch(sampler.steps_per_epoch()),
      total_steps(settings.length.steps(steps_per_epoch)),
      full_size_step(settings.small_start ? settings.small_start->until.steps(steps_per_epoch)
                                          : 0) {
  settings.take_value_range(images.reading().decoding.value_range);
}

double Job::lr(int64_t step) const {
  return settings.optim.batch_factor(settings.batch_size) *
         settings.schedule.rate(settings.optim.lr, step, total_steps, steps_per_epoch);
}

std::vector<image::CropGroup> Job::crops(int64_t step) const {
  std::vector<image::CropGroup> groups = settings.augment.crops;
  if (!settings.small_start || step >= full_size_step) return groups;
  const auto shrunk = [&](int side) {
    return std::max<int>(1, std::lround(side * settings.small_start->factor));
  };
  for (image::CropGroup& group : groups) {
    group.width = shrunk(group.columns());
    group.size = shrunk(group.size);
  }
  return groups;
}

loader::LoaderSettings Job::loader_settings(int workers) const {
  return {.views = settings.augment.crops,
          .batch_size = images_per_rank,
          .seed = static_cast<uint64_t>(settings.seed),
          .workers = workers,
          .cache = std::make_shared<loader::ImageCache>(settings.data.cache_bytes())};
}

std::vector<std::string> Job::warnings() const {
  std::vector<std::string> found = images.notes();
  const config::Resolved& config = settings.config;
  for (const config::Option& option : config.options) {
    const bool matters = option.is_active && option.key != "schedule.horizon" &&
                         !(option.is_harmless && option.place.empty());
    if (!matters || !option.duration || option.duration->is_clock_time()) continue;
    if (option.duration->steps(steps_per_epoch) <= total_steps) continue;
    found.push_back(
        fmt::format("{} is {}, longer than the run's {}; shorten it or raise train.length",
                    config.mention(option.key), option.value, count_of(total_steps, "step")));
  }
  const optim::Schedule& schedule = settings.schedule;
  for (const config::Duration& milestone : schedule.milestones) {
    if (schedule.name != optim::Schedule::Name::step ||
        milestone.steps(steps_per_epoch) <= total_steps)
      continue;
    found.push_back(fmt::format("{} has {}, after the run's end; lower it or raise train.length",
                                config.mention("schedule.milestones"), milestone.text()));
  }
  if (schedule.name == optim::Schedule::Name::cosine && schedule.final_lr > settings.optim.lr) {
    found.push_back(
        fmt::format("{} is above optim.lr, so the learning rate will rise; {:.3g} is usual",
                    config.mention("schedule.final_lr"), settings.optim.lr / 1000));
  }
  const int64_t wanted = settings.model.batch_norm_images.value_or(0);
  const int64_t group = model::batch_norm_images(settings.model, micro_batch, ranks);
  if (group < std::min(wanted, micro_batch * ranks)) {
    found.push_back(
        fmt::format("{} leaves batch norm groups of {}, not {}; make it a multiple of {}",
                    config.mention("train.micro_batch"), count_of(group, "image"), wanted, wanted));
  }
  return found;
}

}  // namespace swav::train

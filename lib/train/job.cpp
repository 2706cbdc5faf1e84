#include "train/job.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/format.h"
#include "dataset/splits.h"
#include "dataset/survey.h"
#include "dataset/volumes.h"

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
  if (settings.method.builder.open && checkpoint::saved_steps(settings.output).empty())
    settings.config.blaming("data.path", [&] { dataset::require_one_split(images); });
  dataset::require_room_for_slices(images);
  settings.take_value_range(images.reading().decoding.value_range);
}

double Job::lr(int64_t step) const {
  return settings.optim.batch_factor(settings.batch_size) *
         settings.schedule.rate(settings.optim.lr, step, total_steps, steps_per_epoch);
}

double Job::decay_factor(int64_t step) const {
  const optim::Options& options = settings.optim;
  if (!options.final_weight_decay) return 1;
  return optim::along_cosine(1, *options.final_weight_decay / options.weight_decay,
                             static_cast<double>(step) / total_steps);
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

}  // namespace swav::train

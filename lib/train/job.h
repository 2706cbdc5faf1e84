#pragma once

#include <cstdint>
#include <vector>

#include "dataset/image_set.h"
#include "loader/loader.h"
#include "loader/sampler.h"
#include "train/settings.h"

namespace swav::train {

// Those that the config trains on, with any labels. `listing` is as for ImageSet::open().
dataset::ImageSet open_images(const Settings& settings, const fs::path& listing = {});

// What follows from a config, its images and the number of ranks. It never changes.
struct Job {
  // Lists the images. Throws InputError if they or the ranks do not suit the config.
  Job(Settings job_settings, int rank_count);

  Settings settings;  // with what was measured on the images
  int ranks;
  int64_t images_per_rank;  // in a step
  int64_t micro_batch;      // of those, how many go through the backbone at once
  dataset::ImageSet images;
  loader::Sampler sampler;
  int64_t steps_per_epoch;
  int64_t total_steps;
  int64_t full_size_step;  // the first whose crops have the size of augment.crops

  double lr(int64_t step) const;
  double decay_factor(int64_t step) const;  // the weight decay over optim.weight_decay

  std::vector<image::CropGroup> crops(int64_t step) const;

  // For one rank's batches of full-size crops, with an empty cache.
  loader::LoaderSettings loader_settings(int workers) const;

  // Where the images' listing is kept, so that a resume need not list them again.
  fs::path listing_file() const { return settings.output / "images.listing"; }
};

}  // namespace swav::train

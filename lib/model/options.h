#pragma once

#include <optional>
#include <string>

#include "distributed/world.h"
#include "model/family.h"

namespace swav::model {

// The config section `model`.
struct Options {
  std::string arch = "resnet50";
  const Family* family = nullptr;  // These two follow from `arch` and the family's own keys.
  BackboneMaker make_backbone;
  bool sync_batch_norm = true;
  std::optional<int64_t> batch_norm_images;
  bool freeze_backbone = false;
  config::Duration head_warmup = config::steps(0);
  int hidden_dim = 2048;
  int feature_dim = 128;
  bool head_batch_norm = true;
  std::optional<fs::path> init;

  void read(config::Section section);
};

// The images that share batch norm's statistics when each of `ranks` puts `images` through at once.
int64_t batch_norm_images(const Options& options, int64_t images, int ranks);

// Which ranks and slices that makes a group.
ops::Sharing share_statistics(const Options& options, int64_t images, const dist::World& world);

}  // namespace swav::model

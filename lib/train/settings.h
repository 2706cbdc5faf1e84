#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "checkpoint/store.h"
#include "config/node.h"
#include "config/reader.h"
#include "device/hardware.h"
#include "distributed/options.h"
#include "image/crops/augment.h"
#include "loader/loader.h"
#include "methods/registry.h"
#include "model/options.h"
#include "optim/options.h"
#include "optim/schedule.h"

namespace swav::train {

// The config section `augment.start_small`.
struct SmallStart {
  double factor = 0.5;
  config::Duration until = config::epochs(10);
};

// The config section `monitor.knn`.
struct KnnOptions {
  std::optional<fs::path> train;
  std::optional<fs::path> test;
  std::optional<fs::path> images;  // instead of train and test
  std::optional<int64_t> sample;
  std::optional<int64_t> start_size;
  config::Duration every = config::epochs(5);
  eval::KnnRule rule;
};

// A whole config, checked.
struct Settings {
  int64_t seed = 31;
  fs::path output = "runs/swav";
  device::Options device;
  loader::DataOptions data;
  image::AugmentOptions augment;
  std::optional<SmallStart> small_start;
  model::Options model;
  methods::Options method;
  optim::Options optim;
  optim::Schedule schedule;
  int64_t batch_size = 256;
  std::optional<int64_t> micro_batch;
  config::Duration length = config::epochs(200);
  config::Duration log_every = config::steps(50);
  int64_t max_skipped_steps = 10;
  checkpoint::Options checkpoint;
  std::optional<KnnOptions> knn;
  bool report = true;
  bool finds_anomalies = false;
  dist::Options distributed;

  config::Resolved config;

  model::Spec spec() const;

  // Makes the range that was measured on the images part of the config.
  void take_value_range(const std::vector<double>& range);
};

// Throws InputError for any mistake in the config.
Settings read_settings(config::Node merged);

// The same for a config that a run has saved, in this release or an earlier one. Its relative paths
// start from `working_directory`.
Settings read_saved_settings(config::Node saved, const fs::path& working_directory = {});

// Calls `use` with those settings, and if it throws InputError, as when the project has moved,
// again with paths that start from here. Throws the first error if both fail.
void use_saved_settings(const config::Node& saved, const fs::path& working_directory,
                        const std::function<void(const Settings&)>& use);

// A resumed run keeps these unless its config sets them, since their defaults depend on the release
// or on the images.
constexpr std::array inherited_keys = {
    "data.view",        "data.value_range", "data.scale_each_image", "data.alpha",
    "data.extra_bands", "data.apply_scale", "augment.stretch"};

// Every option with its default, given the method, the architecture and any task.
std::vector<config::Option> declared_options(std::string_view method,
                                             std::string_view arch = "resnet50",
                                             std::string_view head = "");

}  // namespace swav::train

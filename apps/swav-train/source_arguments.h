#pragma once

#include <functional>
#include <optional>

#include "apps/swav-train/arguments.h"
#include "eval/extractor.h"

// Arguments of the subcommands that apply a trained model.
namespace swav::app {

// --image-size and its companions.
void add_overrides(CLI::App& command, model::Overrides& overrides);

// --device and its companions. Features are float32 unless they ask otherwise.
struct DeviceArguments {
  device::Options options{.precision = device::Precision::fp32, .tf32 = false};

  void add_to(CLI::App& command);
};

// SOURCE, and all that says how to apply it.
struct SourceArguments {
  fs::path source;
  model::Overrides overrides;
  DeviceArguments device;
  std::optional<int64_t> batch_size;
  LaunchArguments launch;

  void add_to(CLI::App& command);

  // Loads the model and runs `work` on every rank.
  void run(const std::function<void(const eval::Extractor&)>& work) const;
};

}  // namespace swav::app

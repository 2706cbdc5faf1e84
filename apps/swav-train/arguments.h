#pragma once

#include <functional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "config/node.h"
#include "device/hardware.h"
#include "distributed/options.h"
#include "launch/supervisor.h"

namespace swav::dist {
class World;
}

// Arguments that several subcommands share.
namespace swav::app {

// CONFIG.yaml [key=value ...]
struct ConfigArguments {
  std::vector<std::string> words;

  void add_to(CLI::App& command);
  config::Node load() const;
};

// --nproc and its companions.
struct LaunchArguments {
  launch::LaunchOptions options;
  launch::Environment environment = launch::process_environment;

  void add_to(CLI::App& command);

  // How many ranks the job will have, under these flags or any launcher.
  int ranks() const;

  // Runs `work` on every rank, having started them if the flags ask for that.
  void run(device::Kind kind, const dist::Options& distributed,
           const std::function<void(const dist::World&, c10::Device)>& work) const;
};

}  // namespace swav::app

#include "apps/swav-train/arguments.h"

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "config/layers.h"
#include "distributed/world.h"
#include "gpu/gpu.h"
#include "launch/signals.h"
#include "train/start.h"

namespace swav::app {

void ConfigArguments::add_to(CLI::App& command) {
  command
      .add_option("CONFIG", words,
                  "A YAML file or a recipe, then key=value arguments that override it")
      ->type_name("[key=value ...]");
}

config::Node ConfigArguments::load() const {
  if (words.empty() || (words[0].find('=') != std::string::npos && !fs::exists(words[0]))) {
    throw InputError(
        "name a config file or a recipe first, as in `swav-train swav data.path=IMAGES`; see "
        "--help");
  }
  config::Node config = config::load_file(config::find_config(words[0]).value_or(words[0]));
  config::apply_overrides(config, {words.begin() + 1, words.end()});
  config = train::follow_folder(std::move(config), words[0]);
  return train::follow_bands(train::follow_init(train::follow_run(std::move(config))));
}

void LaunchArguments::add_to(CLI::App& command) {
  const auto add = [&](const std::string& names, auto& field, const std::string& description) {
    return command.add_option(names, field, description)->group("Launching");
  };
  add("--nproc,--nproc-per-node,--nproc_per_node", options.nproc,
      "Start this many ranks on this node; auto is one for each GPU")
      ->type_name("N|auto");
  add("--nnodes", options.nnodes, "Nodes that run this command");
  add("--node-rank,--node_rank", options.node_rank, "Which of them this is, from 0");
  add("--master-addr,--master_addr", options.master_addr, "The address of node 0");
  add("--master-port,--master_port", options.master_port, "A free port there");
  add("--max-restarts,--max_restarts", options.max_restarts,
      "How often to start the ranks again after a failure");
}

int LaunchArguments::ranks() const {
  const std::optional<launch::Placement> planned =
      launch::plan_launch(options, gpu::count, environment);
  return (planned ? *planned : launch::find_placement(environment)).size;
}

void LaunchArguments::run(device::Kind kind, const dist::Options& distributed,
                          const std::function<void(const dist::World&, c10::Device)>& work) const {
  launch::catch_stop_signals();
  if (const std::optional<int> status = launch::supervise(options, gpu::count, environment)) {
    throw CLI::RuntimeError(*status);
  }
  const launch::Placement placement = launch::find_placement(environment);
  log::set_rank(placement.rank);
  const c10::Device device = device::choose_device(kind, placement);
  dist::World world(placement, distributed, device);
  world.run([&] {
    for (const std::string& line :
         world.gather_text(launch::format_placement(placement, device.str())))
      log::info("{}", line);
    work(world, device);
  });
}

}  // namespace swav::app

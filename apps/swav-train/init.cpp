#include <algorithm>
#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "tools/benchmark.h"
#include "tools/starter.h"
#include "train/learner.h"
#include "train/preflight.h"

namespace swav::app {
namespace {

constexpr double share_for_steps = 0.9;  // of --time; the rest starts, saves and reports

struct InitArguments {
  fs::path images;
  fs::path file;
  std::optional<fs::path> weights;
  model::Overrides overrides;
  std::string time;
  bool force = false;
};

std::optional<double> read_seconds(const std::string& time) {
  if (time.empty()) return std::nullopt;
  const std::optional<config::Duration> duration = config::Duration::parse(time);
  if (!duration || !duration->is_clock_time() || duration->seconds() <= 0)
    throw InputError("--time must be clock time such as 30min or 4h, got {}", time);
  return duration->seconds();
}

train::Settings read(const std::string& yaml) {
  return train::read_settings(config::parse_yaml(yaml, "the new config"));
}

int64_t steps_within(double seconds, const train::Settings& settings) {
  log::info("timing a few steps");
  const dist::World alone;
  const device::Hardware hardware = device::set_up(
      settings.device, device::choose_device(settings.device.kind, {}), alone.cpus());
  const train::Job job(settings, 1);
  double rate = 0;
  train::explain_out_of_memory(job, [&] { rate = tools::time_training(job, hardware).median; });
  const auto steps = static_cast<int64_t>(share_for_steps * seconds * rate / settings.batch_size);
  log::info("{} takes {:.1f} images a second, so {} at full size fit in {}", hardware.describe(),
            rate, count_of(steps, "step"), format_seconds(seconds));
  return std::max<int64_t>(steps, 1);
}

void run_init(const InitArguments& arguments) {
  const fs::path& file = arguments.file;
  if (!arguments.force && fs::exists(file))
    throw InputError("{} exists; choose another name, or add --force", file.string());
  const std::optional<double> seconds = read_seconds(arguments.time);
  const fs::path output = "runs" / (file.empty() ? "swav" : file.stem());
  const auto inputs =
      tools::StarterInputs::find(arguments.images, output, arguments.weights, arguments.overrides);
  std::string yaml = tools::starter_config(inputs);
  const train::Settings settings = read(yaml);
  if (inputs.start) {
    const dist::World alone;
    train::Objective(train::Job(settings, 1), alone, at::kCPU).load_init(alone);
  }
  if (seconds) yaml = tools::starter_config(inputs, steps_within(*seconds, settings));
  if (file.empty()) {
    fmt::print("{}", yaml);
    return;
  }
  make_folder(file.parent_path());
  write_atomically(file, yaml);
  log::info("wrote {}; give it to swav-train to start", file.string());
}

}  // namespace

void add_init(CLI::App& app) {
  const auto arguments = std::make_shared<InitArguments>();
  CLI::App* command =
      app.add_subcommand("init", "Write a config that fits these images and this machine");
  command->add_option("IMAGES", arguments->images, "A folder, a table, shards, a glob or one image")
      ->required();
  command->add_option("-o,--output", arguments->file, "The config; without it, standard output")
      ->type_name("FILE");
  command->add_option("--from", arguments->weights, "Continue from pretrained weights")
      ->type_name("WEIGHTS");
  command->add_option("--time", arguments->time, "Size the run by timing a few steps, as in 4h")
      ->type_name("DURATION");
  command->add_flag("--force", arguments->force, "Replace an existing file");
  add_overrides(*command, arguments->overrides);
  command->callback([arguments] { run_init(*arguments); });
}

}  // namespace swav::app

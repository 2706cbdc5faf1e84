#include <memory>

#include <fmt/format.h>

#include "apps/swav-train/arguments.h"
#include "apps/swav-train/commands.h"
#include "apps/swav-train/original_flags.h"
#include "base/error.h"
#include "base/text.h"
#include "config/layers.h"
#include "launch/signals.h"
#include "report/report.h"
#include "train/dry_run.h"
#include "train/loop.h"

namespace swav::app {
namespace {

struct TrainArguments {
  ConfigArguments config;
  OriginalFlags original;
  LaunchArguments launch;
  train::ResumeFlags resume;
  bool dry_run = false;
};

// A mistyped subcommand or recipe arrives here as the name of a config.
void check_for_typo(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty() || words[0].find_first_of(".=") != std::string::npos ||
      config::find_config(words[0]))
    return;
  std::vector<std::string> names = config::recipe_names();
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (const std::optional<std::string> meant = nearest(words[0], names)) {
    throw InputError("{} is no config file, recipe or command (did you mean {}?)", words[0],
                     *meant);
  }
}

void run_train(TrainArguments& arguments) {
  if (!arguments.dry_run) launch::catch_stop_signals();
  LaunchArguments& launch = arguments.launch;
  const bool is_original = arguments.original.are_given();
  if (is_original) launch.environment = arguments.original.environment();
  const train::Settings settings = train::read_settings(
      is_original ? arguments.original.translate(launch.ranks(), arguments.config.words)
                  : arguments.config.load());
  if (arguments.dry_run) {
    fmt::print("{}", train::dry_run(settings, launch.ranks()));
    return;
  }
  launch.run(settings.device.kind, settings.distributed,
             [&](const dist::World& world, c10::Device device) {
               train::train(settings, arguments.resume, world, device);
               if (!settings.report) return;
               world.on_lead([&] {
                 report::write_final_report(settings.output, settings.device, device, world.cpus());
               });
             });
}

}  // namespace

void add_train(CLI::App& app) {
  const auto arguments = std::make_shared<TrainArguments>();
  arguments->config.add_to(app);
  app.add_flag("--dry-run", arguments->dry_run,
               "Check the config, and print it with what follows from it");
  app.add_flag("--force-resume", arguments->resume.force,
               "Resume although the config or the images have changed");
  app.add_option("--branch-from", arguments->resume.branch_from,
                 "Start a new output from this checkpoint, with any changes to its config")
      ->type_name("CHECKPOINT");
  arguments->launch.add_to(app);
  arguments->original.add_to(app);
  app.callback([&app, arguments] {
    if (!app.get_subcommands().empty()) return;
    check_for_typo(app, arguments->config.words);
    run_train(*arguments);
  });
}

}  // namespace swav::app

#include "report/report.h"

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_report(CLI::App& app) {
  struct Arguments : report::Request {
    DeviceArguments device;
  };
  const auto run = [](const Arguments& given) {
    const device::Options& options = given.device.options;
    const c10::Device device = device::choose_device(options.kind, {});
    report::write_report(given, device::set_up(options, device, dist::World().cpus()));
  };
  auto [command, arguments] = add_command<Arguments>(
      app, "report", "Write RUN/report.html: a verdict, curves and clusters", run);
  command.add_option("RUN", arguments.run, "A run folder, finished or not")->required();
  command.add_option("--images", arguments.images, "Show these, not the run's own")
      ->type_name("IMAGES");
  command.add_option("--sample", arguments.sample, "How many images to embed")
      ->check(CLI::Range(1, 1 << 20));
  arguments.device.add_to(command);
}

}  // namespace swav::app

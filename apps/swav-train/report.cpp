#include "report/report.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_report(CLI::App& app) {
  struct Arguments {
    report::Request request;
    DeviceArguments device;
  };
  const auto arguments = std::make_shared<Arguments>();
  report::Request& request = arguments->request;
  CLI::App* command =
      app.add_subcommand("report", "Write RUN/report.html: a verdict, curves and clusters");
  command->add_option("RUN", request.run, "A run folder, finished or not")->required();
  command->add_option("--images", request.images, "Show these, not the run's own")
      ->type_name("IMAGES");
  command->add_option("--sample", request.sample, "How many images to embed")
      ->check(CLI::Range(1, 1 << 20));
  arguments->device.add_to(*command);
  command->callback([arguments] {
    const device::Options& options = arguments->device.options;
    const c10::Device device = device::choose_device(options.kind, {});
    report::write_report(arguments->request, device::set_up(options, device, dist::World().cpus()));
  });
}

}  // namespace swav::app

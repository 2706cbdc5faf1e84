#include "dataset/shapes.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "base/log.h"
#include "base/text.h"

namespace swav::app {

void add_shapes(CLI::App& app) {
  struct Arguments {
    fs::path folder;
    dataset::ShapeSet set;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("shapes", "Generate the demo's labelled images, to try things on");
  command->add_option("-o,--output", arguments->folder, "Gets train/ and test/")
      ->type_name("DIR")
      ->required();
  const auto add_count = [&](const std::string& name, auto& field, const std::string& description,
                             int most) {
    command->add_option(name, field, description)
        ->check(CLI::Range(1, most))
        ->capture_default_str();
  };
  add_count("--train", arguments->set.train, "Training images", 10'000'000);
  add_count("--test", arguments->set.test, "Test images", 10'000'000);
  add_count("--size", arguments->set.size, "Pixels a side", 4096);
  command->callback([arguments] {
    dataset::write_shapes(arguments->folder, arguments->set);
    log::info("wrote {} to {}", count_of(arguments->set.train + arguments->set.test, "image"),
              arguments->folder.string());
  });
}

}  // namespace swav::app

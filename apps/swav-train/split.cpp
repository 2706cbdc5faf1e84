#include "curate/split.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_split(CLI::App& app) {
  struct Arguments : commands::SplitRequest {
    SourceArguments source;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(
      "split", "Write training, validation and test tables that share no copy or repeated shot");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command->add_option("-o,--output", arguments->folder, "Gets train.csv, val.csv and test.csv")
      ->type_name("DIR")
      ->required();
  command->add_option("--test", arguments->test, "The share of the images to test on")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  command->add_option("--val", arguments->val, "The share to validate on")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  command->add_option("--seed", arguments->seed, "Of the choice")->capture_default_str();
  command->callback([arguments] {
    arguments->source.run(
        [&](const eval::Extractor& extractor) { commands::split(*arguments, extractor); });
  });
}

}  // namespace swav::app

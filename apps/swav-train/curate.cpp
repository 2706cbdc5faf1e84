#include "curate/curate.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_curate(CLI::App& app) {
  struct Arguments : commands::CurateRequest {
    SourceArguments source;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("curate", "Find near-duplicates, outliers and the images to label first");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command->add_option("-o,--output", arguments->folder, "Gets a table for each, and gallery.html")
      ->type_name("DIR")
      ->required();
  command
      ->add_option("--select", arguments->select, "How many varied images to choose for labelling")
      ->check(CLI::Range(int64_t{1}, commands::most_selected));
  command
      ->add_option(
          "--against", arguments->against,
          "Also list, in leaks.csv, the images that have a copy or another shot among these")
      ->type_name("IMAGES");
  command->add_option("--seed", arguments->seed, "Of that choice")->capture_default_str();
  command->callback([arguments] {
    arguments->source.run(
        [&](const eval::Extractor& extractor) { commands::curate(*arguments, extractor); });
  });
}

}  // namespace swav::app

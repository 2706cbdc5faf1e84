#include "embed/search.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_search(CLI::App& app) {
  struct Arguments : commands::SearchRequest {
    SourceArguments source;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("search", "List the images most like one image");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command->add_option("--like", arguments->like, "A file, or a name in IMAGES")
      ->type_name("IMAGE")
      ->required();
  command->add_option("-k", arguments->count, "How many")
      ->check(CLI::Range(1, 1 << 30))
      ->capture_default_str();
  command->add_flag("--json", arguments->json, "Print a JSON list of path and score");
  command->callback([arguments] {
    arguments->source.run([&](const eval::Extractor& extractor) {
      fmt::print("{}", commands::search(*arguments, extractor));
    });
  });
}

}  // namespace swav::app

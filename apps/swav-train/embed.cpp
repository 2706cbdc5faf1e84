#include "embed/embed.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_embed(CLI::App& app) {
  struct Arguments {
    SourceArguments source;
    fs::path images;
    fs::path folder;
    bool with_head = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("embed", "Write each image's features, and its cluster or class");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command->add_option("-o,--output", arguments->folder, "Gets features.npy and images.csv")
      ->type_name("DIR")
      ->required();
  command->add_flag("--with-head", arguments->with_head,
                    "Write the projection head's output in place of the backbone's features");
  command->callback([arguments] {
    arguments->source.run([&](const eval::Extractor& extractor) {
      commands::embed(extractor, commands::open_images(arguments->images, extractor),
                      arguments->folder, arguments->with_head);
    });
  });
}

}  // namespace swav::app

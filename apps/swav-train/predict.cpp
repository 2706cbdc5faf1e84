#include "tools/predict.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_predict(CLI::App& app) {
  struct Arguments {
    SourceArguments source;
    fs::path images;
    fs::path folder;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("predict", "Apply a model that was trained with labels");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command->add_option("-o,--output", arguments->folder, "Gets predictions.csv and predictions.html")
      ->type_name("DIR")
      ->required();
  command->callback([arguments] {
    arguments->source.run([&](const eval::Extractor& extractor) {
      tools::predict(extractor, arguments->images, arguments->folder);
    });
  });
}

}  // namespace swav::app

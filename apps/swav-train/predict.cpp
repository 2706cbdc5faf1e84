#include "predict/predict.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_predict(CLI::App& app) {
  struct Arguments : commands::PredictRequest {
    SourceArguments source;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("predict", "Apply a model that was trained with labels");
  arguments->source.add_to(*command);
  command->add_option("IMAGES", arguments->images, images_help)->required();
  command
      ->add_option("-o,--output", arguments->folder,
                   "Gets predictions.csv, a page, and any masks or boxes")
      ->type_name("DIR")
      ->required();
  command
      ->add_option("--targets", arguments->targets,
                   "A COCO file, whose image ids detections.json takes")
      ->type_name("FILE");
  command->callback([arguments] {
    arguments->source.run(
        [&](const eval::Extractor& extractor) { commands::predict(*arguments, extractor); });
  });
}

}  // namespace swav::app

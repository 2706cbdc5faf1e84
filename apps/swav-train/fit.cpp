#include "fit/fit.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"

namespace swav::app {

void add_fit(CLI::App& app) {
  struct Arguments {
    SourceArguments source;
    fs::path labelled;
    fs::path file;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("fit", "Make a classifier from a backbone and a few labelled images");
  arguments->source.add_to(*command);
  command->add_option("LABELLED", arguments->labelled, "Class folders, or a path,label list")
      ->required();
  command->add_option("-o,--output", arguments->file, "A .safetensors file, which is a SOURCE")
      ->type_name("FILE")
      ->required();
  command->add_flag("--json", arguments->json, "Print one JSON object, with scores in percent");
  command->callback([arguments] {
    arguments->source.run([&](const eval::Extractor& extractor) {
      fmt::print("{}",
                 commands::fit(extractor, arguments->labelled, arguments->file, arguments->json));
    });
  });
}

}  // namespace swav::app

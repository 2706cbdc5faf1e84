#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/log.h"
#include "base/text.h"
#include "checkpoint/weights.h"
#include "model/resnet.h"

namespace swav::app {
namespace {

struct ExportArguments {
  std::string source;
  std::string output;
  bool with_head = false;
  features::Overrides overrides;
};

// Refuses an incomplete backbone, and adds what the tensors and the user tell to the metadata.
void complete(checkpoint::Weights& weights, const features::Overrides& overrides) {
  const features::Description description = features::describe(weights, overrides);
  State state;
  const model::ResNet backbone(model::Scope(state, at::kMeta, 0).frozen(), description.model);
  checkpoint::load_weights(weights, state);
  for (const std::string key : {"arch", "width"})
    weights.metadata.try_emplace(key, description.resolved.value("model." + key));
  for (const auto& [key, yaml] : overrides) weights.metadata[key] = yaml;
}

void run_export(const ExportArguments& arguments) {
  checkpoint::Weights weights = checkpoint::read_weights(expand_home(arguments.source));
  complete(weights, arguments.overrides);
  const fs::path output = expand_home(arguments.output);
  const size_t count = checkpoint::export_weights(weights, output, arguments.with_head);
  log::info("wrote {} of {} in {} to {}", count, count_of(std::ssize(weights.tensors), "tensor"),
            weights.file.string(), output.string());
}

}  // namespace

void add_export(CLI::App& app) {
  const auto arguments = std::make_shared<ExportArguments>();
  CLI::App* command = app.add_subcommand("export", "Write the backbone under torchvision's names");
  command->add_option("SOURCE", arguments->source, "A run folder, a checkpoint or a weight file")
      ->required();
  command->add_option("-o,--output", arguments->output, "Ending in .safetensors or .pth")
      ->type_name("FILE")
      ->required();
  command->add_flag("--with-head", arguments->with_head,
                    "Add the projection head, prototypes and any classifier");
  add_overrides(*command, arguments->overrides);
  command->callback([arguments] { run_export(*arguments); });
}

}  // namespace swav::app

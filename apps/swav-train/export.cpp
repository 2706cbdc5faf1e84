#include <memory>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/log.h"
#include "base/text.h"
#include "methods/registry.h"

namespace swav::app {
namespace {

struct ExportArguments {
  std::string source;
  std::string output;
  bool with_head = false;
  model::Library library = model::Library::timm;
  model::Overrides overrides;
};

void run_export(const ExportArguments& arguments) {
  model::Weights weights = model::read_weights(arguments.source);
  model::Model model(model::spec_of(weights, arguments.overrides), at::kMeta);
  model::load_weights(weights, model.state);  // It refuses an incomplete backbone.
  for (const model::HeadRecogniser recognise : methods::head_recognisers()) {
    if (arguments.with_head && !model.head) recognise(weights, model);
  }
  // What the tensors and the user tell joins the metadata.
  const std::vector<std::string>& unseen = weights.family->unseen_keys;
  weights.metadata.try_emplace("arch", model.spec.options.arch);
  for (const std::string& key : weights.family->keys) {
    if (!std::ranges::count(unseen, key))
      weights.metadata.try_emplace(key, model.spec.config.value("model." + key));
  }
  if (arguments.overrides.contains("image_size")) weights.metadata.erase("resize");
  for (const auto& [key, yaml] : arguments.overrides) weights.metadata[key] = yaml;

  const fs::path output = arguments.output;
  const size_t count = model::export_weights(weights, model.state, output, arguments.library);
  log::info("wrote {} of {} in {} to {}", count, count_of(std::ssize(weights.tensors), "tensor"),
            weights.file.string(), output.string());
}

}  // namespace

void add_export(CLI::App& app) {
  const auto arguments = std::make_shared<ExportArguments>();
  CLI::App* command =
      app.add_subcommand("export", "Write the backbone under torchvision's or timm's names");
  command->add_option("SOURCE", arguments->source, source_help)->required();
  command->add_option("-o,--output", arguments->output, "Ending in .safetensors or .pth")
      ->type_name("FILE")
      ->required();
  command->add_flag("--with-head", arguments->with_head,
                    "Add the projection head, prototypes and any classifier");
  add_choice(*command, "--names", arguments->library, {"timm", "transformers", "dinov2"},
             "The library that is to load a ViT");
  add_overrides(*command, arguments->overrides);
  command->callback([arguments] { run_export(*arguments); });
}

}  // namespace swav::app

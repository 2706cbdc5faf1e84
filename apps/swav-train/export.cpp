#include "tools/export/export.h"

#include <memory>
#include <optional>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/log.h"
#include "base/text.h"
#include "methods/registry.h"
#include "tools/outputs.h"

namespace swav::app {
namespace {

struct ExportArguments {
  std::string source;
  std::string output;
  std::optional<bool> with_head;
  bool for_hub = false;
  bool prints_graph = false;
  model::Library library = model::Library::timm;
  model::Overrides overrides;
};

// Unless the user says otherwise, a head stays if it was trained with labels.
bool keeps_head(const ExportArguments& arguments, const model::Model& model) {
  return arguments.with_head.value_or(model.head && !model.head->columns().empty());
}

// The model's layout, without its values.
model::Model outline(const model::Weights& weights, const model::Overrides& overrides,
                     bool with_head) {
  model::Model model(model::spec_of(weights, overrides), at::kMeta);
  model::load_weights(weights, model.state);  // It refuses an incomplete backbone.
  for (const model::HeadRecogniser recognise : methods::head_recognisers()) {
    if (with_head && !model.head) recognise(weights, model);
  }
  return model;
}

void export_tensors(const ExportArguments& arguments) {
  model::Weights weights = model::read_weights(arguments.source);
  const bool with_head =
      keeps_head(arguments, outline(weights, arguments.overrides, arguments.with_head != false));
  const model::Model model = outline(weights, arguments.overrides, with_head);
  // What the tensors and the user tell joins the metadata.
  const std::vector<std::string>& unseen = weights.family->unseen_keys;
  weights.metadata.try_emplace("arch", model.spec.options.arch);
  for (const std::string& key : weights.family->keys) {
    if (!std::ranges::count(unseen, key))
      weights.metadata.try_emplace(key, model.spec.config.value("model." + key));
  }
  for (const auto& [key, yaml] : arguments.overrides) weights.metadata[key] = yaml;
  for (const auto& [key, yaml] : model.spec.input_metadata()) weights.metadata[key] = yaml;
  weights.metadata.erase("stretch");
  if (arguments.overrides.contains("image_size")) weights.metadata.erase("resize");
  if (!model.spec.view.is_whole())
    weights.metadata["resize"] = std::to_string(model.spec.view.resize);

  const fs::path output = arguments.output;
  const tools::OutputFile claimed(output, {weights.file});
  const size_t count = model::export_weights(weights, model.state, output, arguments.library);
  log::info("wrote {} of {} in {} to {}", count, count_of(std::ssize(weights.tensors), "tensor"),
            weights.file.string(), output.string());
}

void run_export(const ExportArguments& arguments) {
  const fs::path output = arguments.output;
  if (!arguments.for_hub && !arguments.prints_graph &&
      lowercase(output.extension().string()) != ".onnx") {
    export_tensors(arguments);
    return;
  }
  if (arguments.library != model::Library::timm)
    throw InputError("--names is for .safetensors and .pth files; leave it out");
  model::Model model = model::load_model(model::read_weights(arguments.source), arguments.overrides,
                                         methods::head_recognisers(), at::kCPU);
  if (arguments.prints_graph) {
    const tools::OutputFile claimed(output, {model.file});
    fmt::print("{}", tools::export_graph(model, output));
    return;
  }
  if (arguments.with_head == true && !model.head)
    throw InputError("{} has no head; leave out --with-head, or make one with `swav-train fit`",
                     model.file.string());
  if (!keeps_head(arguments, model)) model.head.reset();
  (arguments.for_hub ? tools::export_hub_folder : tools::export_onnx)(model, output);
  log::info("wrote {}", output.string());
}

}  // namespace

void add_export(CLI::App& app) {
  const auto arguments = std::make_shared<ExportArguments>();
  CLI::App* command =
      app.add_subcommand("export", "Write a model for PyTorch, timm or ONNX Runtime");
  command->add_option("SOURCE", arguments->source, source_help)->required();
  command->add_option("-o,--output", arguments->output, "Ending in .safetensors, .pth or .onnx")
      ->type_name("FILE")
      ->required();
  command->add_flag("--with-head,!--no-head", arguments->with_head,
                    "Keep any head, or none; by default, only one that was trained with labels");
  command->add_flag("--hub", arguments->for_hub,
                    "Write a folder that timm loads, with a model card");
  command->add_flag("--graph", arguments->prints_graph)->group("");  // for swav_train.load
  add_choice(*command, "--names", arguments->library, {"timm", "transformers", "dinov2"},
             "The library that is to load a ViT");
  add_overrides(*command, arguments->overrides);
  command->callback([arguments] { run_export(*arguments); });
}

}  // namespace swav::app

#include "export/export.h"

#include <optional>

#include "apps/swav-train/commands.h"
#include "apps/swav-train/source_arguments.h"
#include "base/log.h"
#include "base/text.h"
#include "outputs/outputs.h"
#include "quantise/quantise.h"
#include "score/training_images.h"
#include "tasks/task.h"

namespace swav::app {
namespace {

struct ExportArguments {
  std::string source;
  std::string output;
  std::optional<bool> with_head;
  bool for_hub = false;
  bool prints_graph = false;
  weights::Library library = weights::Library::timm;
  model::Overrides overrides;
  commands::Int8Request int8;
};

// Unless the user says otherwise, a head stays if it was trained with labels.
bool keeps_head(const ExportArguments& arguments, const model::Model& model) {
  return arguments.with_head.value_or(eval::task_head(model) != nullptr);
}

// The model's layout, without its values.
model::Model outline(const weights::Weights& weights, const model::Overrides& overrides,
                     bool with_head) {
  model::Model model(model::spec_of(weights, overrides), at::kMeta);
  weights::load_weights(weights, model.state);  // It refuses an incomplete backbone.
  if (with_head) tasks::recognise_head(weights, model);
  return model;
}

void export_tensors(const ExportArguments& arguments) {
  const weights::Weights weights = model::read_weights(arguments.source);
  const bool with_head =
      keeps_head(arguments, outline(weights, arguments.overrides, arguments.with_head != false));
  const model::Model model = outline(weights, arguments.overrides, with_head);
  commands::export_tensors(weights, model, arguments.overrides, arguments.output,
                           arguments.library);
  if (eval::task_head(model)) commands::remember_run(weights, arguments.output);
}

void write_onnx(const ExportArguments& arguments, model::Model& model) {
  const commands::OutputFile claimed(arguments.output, {model.file});
  if (arguments.int8.images.empty()) {
    commands::export_onnx(model, arguments.output);
    return;
  }
  const dist::World world;
  const device::Hardware hardware =
      device::set_up({.precision = device::Precision::fp32}, at::kCPU, world.cpus());
  const std::string report = commands::convert_to_int8(arguments.int8, model, hardware, world);
  commands::export_onnx(model, arguments.output);
  fmt::print("{}", report);
}

void add_int8(CLI::App& command, commands::Int8Request& request) {
  CLI::Option* int8 =
      command.add_option("--int8", request.images, "Quantise an ONNX file, calibrated on these")
          ->type_name("IMAGES");
  add_number(command, "--min-r2", request.least_r2, 0.0, 1.0,
             "Keep layers in float32 until the outputs have this R² with float32's")
      ->needs(int8);
  add_test_set(command, request.scoring, "Score float32 and int8 on these, as eval does")
      ->needs(int8);
}

void run_export(const ExportArguments& arguments) {
  const fs::path output = arguments.output;
  const bool is_onnx = !arguments.for_hub && lowercase(output.extension().string()) == ".onnx";
  if (!is_onnx && !arguments.int8.images.empty())
    throw InputError("--int8 is for ONNX files; give -o a name that ends in .onnx, without --hub");
  if (!is_onnx && !arguments.for_hub && !arguments.prints_graph) {
    export_tensors(arguments);
    return;
  }
  if (arguments.library != weights::Library::timm)
    throw InputError("--names is for .safetensors and .pth files; leave it out");
  weights::Weights weights = model::read_weights(arguments.source);
  model::Model model =
      model::load_model(weights, arguments.overrides, tasks::recognise_head, at::kCPU);
  weights.tensors.clear();  // The model has its own.
  if (arguments.prints_graph) {
    const commands::OutputFile claimed(output, {model.file});
    fmt::print("{}", commands::export_graph(model, output));
    return;
  }
  if (arguments.with_head == true && !model.head)
    throw InputError("{} has no head; leave out --with-head, or make one with `swav-train fit`",
                     model.file.string());
  if (!keeps_head(arguments, model)) model.head.reset();
  if (is_onnx) {
    write_onnx(arguments, model);
  } else {
    commands::export_hub_folder(model, output);
    if (eval::task_head(model)) commands::remember_run(weights, output / "model.safetensors");
  }
  log::info("wrote {}", output.string());
}

}  // namespace

void add_export(CLI::App& app) {
  auto [command, arguments] = add_command<ExportArguments>(
      app, "export", "Write a model for PyTorch, timm or ONNX Runtime", run_export);
  command.add_option("SOURCE", arguments.source, source_help)->required();
  add_output(command, arguments.output, "FILE", "Ending in .safetensors, .pth or .onnx");
  command.add_flag("--with-head,!--no-head", arguments.with_head,
                   "Keep any head, or none; by default, only one that was trained with labels");
  command.add_flag("--hub", arguments.for_hub, "Write a folder that timm loads, with a model card");
  command.add_flag("--graph", arguments.prints_graph)->group("");  // for swav_train.load
  add_choice(command, "--names", arguments.library, {"timm", "transformers", "dinov2"},
             "The library that is to load a ViT");
  add_int8(command, arguments.int8);
  add_overrides(command, arguments.overrides);
}

}  // namespace swav::app

#include "apps/swav-train/source_arguments.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "tasks/task.h"

namespace swav::app {

void add_overrides(CLI::App& command, model::Overrides& overrides) {
  const auto add = [&](std::string key, int values, const std::string& kind,
                       const std::string& description) {
    const auto keep = [&overrides, key, values](const std::vector<std::string>& words) {
      const bool is_list =
          values > 1 || (words.at(0).find(',') != std::string::npos && !words[0].starts_with('['));
      overrides[key] = is_list ? fmt::format("[{}]", fmt::join(words, ", ")) : words[0];
    };
    std::ranges::replace(key, '_', '-');
    command.add_option_function<std::vector<std::string>>("--" + key, keep, description)
        ->expected(values)
        ->allow_extra_args(false)
        ->type_name(kind)
        ->group("What a bare weight file does not say");
  };
  add("view", 1, "whole|center", "All of an image, stretched to a square, or its center (whole)");
  add("image_size", 1, "PIXELS", "The side of the square that the model sees (224)");
  add("resize", 1, "PIXELS", "Take the center, of a short side this long (8/7 of that, above 112)");
  add("mean", 3, "NUMBER", "Subtracted from red, green and blue (0.485 0.456 0.406)");
  add("std", 3, "NUMBER", "Then divides them (0.229 0.224 0.225)");
  add("channels", 1, "rgb|all|[LIST]", "As data.channels (rgb)");
  add("band_mean", 1, "[LIST]", "As data.band_mean");
  add("band_std", 1, "[LIST]", "As data.band_std");
  add("windows", 1, "[LIST]", "As data.windows");
  add("z_score", 1, "true|false", "As data.z_score (false)");
  add("value_range", 1, "[LOW,HIGH]", "As data.value_range (measured on the images)");
  add("alpha", 1, "flatten|drop", "As data.alpha (flatten)");
  add("extra_bands", 1, "refuse|drop", "As data.extra_bands (refuse)");
  add("apply_scale", 1, "true|false", "As data.apply_scale (true)");
  add("tile", 1, "PIXELS", "As data.tile (0)");
  add("stem", 1, "NAME", "As model.stem (imagenet or small, by the first layer's shape)");
  add("norm_groups", 1, "N", "As model.norm_groups (auto)");
  add("padding", 1, "symmetric|same",
      "As a MobileNetV3's or EfficientNet's model.padding (symmetric)");
  add("batch_norm_eps", 1, "NUMBER", "As its model.batch_norm_eps (1e-05)");
  add("heads", 1, "N", "As a ViT's model.heads (auto)");
  add("layer_norm_eps", 1, "NUMBER", "As its model.layer_norm_eps (by the file's names)");
  add("position_offset", 1, "NUMBER", "As its model.position_offset (likewise)");
  add("position_antialias", 1, "true|false", "As its model.position_antialias (likewise)");
  add("tanh_gelu", 1, "true|false", "As a SigLIP's model.tanh_gelu (true)");
}

CLI::Option* add_normal(CLI::App& command, std::string& name) {
  return command
      .add_option("--normal", name,
                  "For anomalies: the class of the good images, unless it is good, normal or ok")
      ->type_name("CLASS");
}

CLI::Option* add_test_set(CLI::App& command, commands::ScoreRequest& request,
                          const std::string& description) {
  CLI::Option* test = command.add_option("--test", request.test, description)->type_name("IMAGES");
  command
      .add_option("--targets", request.targets,
                  "Their masks or boxes; by default those beside them")
      ->type_name("PATH")
      ->needs(test);
  add_normal(command, request.normal_class)->needs(test);
  return test;
}

void DeviceArguments::add_to(CLI::App& command) {
  add_choice(command, "--device", options.kind, {"auto", "cpu", "cuda"}, "Where to compute")
      ->group("Computing");
  add_choice(command, "--precision", options.precision, {"auto", "fp32", "bf16", "fp16"},
             "auto is the hardware's fastest. By default, features are bf16 where that is faster "
             "and a sample shows no harm, and predictions are fp32")
      ->each([this](const std::string&) { has_precision = true; })
      ->default_str("")
      ->group("Computing");
  command
      .add_option<std::optional<int>>("--threads", options.threads, "Compute threads of each rank")
      ->check(CLI::Range(1, 1024))
      ->group("Computing");
  command
      .add_option<std::optional<int>>("--workers", options.workers,
                                      "Threads that load images on each rank")
      ->check(CLI::Range(0, 1024))
      ->group("Computing");
}

void SourceArguments::add_to(CLI::App& command) {
  command.add_option("SOURCE", source, source_help)->required();
  device.add_to(command);
  command.add_option("--batch-size", batch_size, "Images that a rank embeds at once")
      ->check(CLI::Range(1, 1 << 16))
      ->group("Computing");
  add_overrides(command, overrides);
  launch.add_to(command);
}

void SourceArguments::run(const std::function<void(const eval::Extractor&)>& work) const {
  launch.run(device.options.kind, {}, [&](const dist::World& world, c10::Device chosen) {
    const device::Hardware hardware = device::set_up(device.options, chosen, world.cpus());
    const model::Model model = [&] {
      const weights::Weights weights = model::read_weights(source);
      // A run in progress may save between two ranks' looks at it.
      world.require_same("weight file", weights.file.string());
      return model::load_model(weights, overrides, tasks::recognise_head, chosen);
    }();
    using Bfloat16 = eval::Extractor::Bfloat16;
    const bool keeps_type = device.has_precision || device::fastest_type(chosen) != at::kBFloat16;
    work({.model = model,
          .hardware = hardware,
          .world = world,
          .batch_size = batch_size.value_or(eval::inference_batch(model, chosen)),
          .shows_progress = true,
          .bfloat16 = world.agree({keeps_type})[0] != 0 ? Bfloat16::off : Bfloat16::checked});
  });
}

}  // namespace swav::app

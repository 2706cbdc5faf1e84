#include "methods/teacher.h"

#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <c10/core/GradMode.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "ops/normalise.h"

namespace swav::methods {
namespace {

at::Tensor resized(const at::Tensor& maps, int64_t side) {
  if (maps.size(2) == side) return maps;
  return at::_upsample_bilinear2d_aa(maps, {side, side}, /*align_corners=*/false)
      .contiguous(at::MemoryFormat::ChannelsLast);
}

// In self-distillation: what the config knows of the initial weights, and their bare file does not.
model::Overrides unsaid(const weights::Weights& weights, const TeacherOptions& options,
                        const Context& context) {
  const model::Spec& own = context.model.spec;
  if (options.source != own.options.init || weights::is_on_hub(*options.source)) return {};
  const formats::Metadata known = own.metadata();
  std::vector<std::string> keys = model::family_of(weights).unseen_keys;
  keys.insert(keys.end(), {"mean", "std"});
  model::Overrides overrides;
  for (const std::string& key : keys) {
    if (known.contains(key) && !weights.metadata.contains(key)) overrides[key] = known.at(key);
  }
  return overrides;
}

}  // namespace

void TeacherOptions::read(config::Section section, std::string_view description) {
  section.read(key(), source, description);
  section.read(key() + "_size", size,
               "The side in pixels at which it sees an image; auto is its own",
               config::between(1, 4096));
}

Teacher::Teacher(const TeacherOptions& options, const Context& context)
    : model_(context.model.add_network(
          options.key(), context.config.blaming("method." + options.key(),
                                                [&] { return assemble(options, context); }))),
      reading_(context.images.reading()) {
  if (const image::Reading& own = model_.spec.reading;
      !own.is_rgb() && (reading_.is_rgb() || own.chosen() != reading_.chosen())) {
    context.config.refuse(
        "method." + options.key(),
        fmt::format("takes the bands {}; set data.channels to those, or use an RGB teacher",
                    model_.spec.reading.chosen()));
  }
  if (!model_.spec.reading.is_rgb() && !model_.spec.reading.has_units_of(reading_)) {
    context.config.refuse(
        "method." + options.key(),
        fmt::format("was trained with data.windows={} and data.z_score={}; set those, or use an "
                    "RGB teacher",
                    model_.spec.reading.windows, model_.spec.reading.has_z_scores));
  }
  if (model_.spec.view.size < model_.backbone->least_size()) {
    context.config.refuse(
        fmt::format("method.{}_size", options.key()),
        fmt::format("is less than the teacher's patch of {} pixels; 8 patches a side are usual",
                    model_.backbone->least_size()));
  }
}

model::Model Teacher::assemble(const TeacherOptions& options, const Context& context) {
  const weights::TeacherKeys& keys = options.stored;
  const std::string given = percent_encode(options.source->native());
  // The student is to learn what is in all that it sees.
  const std::string view = context.config.value("data.view");
  const auto build = [&] {
    model::Overrides overrides = {{"view", view}};
    if (options.size) overrides["image_size"] = std::to_string(*options.size);
    return model::Model(model::parse_spec(keys.spec.in(metadata_).value(), overrides),
                        context.device);
  };
  formats::Metadata saved = context.saved();
  if (keys.given.in(saved) == given) {
    for (const auto* key : {&keys.source, &keys.given, &keys.spec})
      metadata_[key->name] = saved[key->name];
    return build();
  }
  const weights::Weights weights = model::read_weights(*options.source);
  context.world.require_same("teacher", weights.source);
  model::Overrides overrides = unsaid(weights, options, context);
  overrides["view"] = view;
  keys.source.set(metadata_, percent_encode(weights.source));
  keys.given.set(metadata_, given);
  keys.spec.set(metadata_, model::spec_of(weights, overrides).config.yaml());
  model::Model made = build();
  weights::load_weights(weights, made.state);
  return made;
}

at::Tensor Teacher::patches(const at::Tensor& crops, int64_t side, at::ScalarType type) const {
  const c10::NoGradGuard no_gradients;
  const model::Spec& spec = model_.spec;
  const at::Tensor all = crops.flatten(0, 1);
  const at::Tensor pixels = resized(
      spec.reading.is_rgb()
          ? ops::normalise(model::false_colour(all, reading_), spec.mean, spec.stddev, at::kFloat)
          : all.permute({0, 3, 1, 2}),
      spec.view.size);
  nn::Pass pass(nn::Mode::evaluate, type);
  const at::Tensor map = (*model_.backbone)(pixels.to(type), pass, model::Want::maps).maps.back();
  return resized(map.to(at::kFloat), side).permute({0, 2, 3, 1});
}

}  // namespace swav::methods

#include "tools/starter/sketch.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/text.h"
#include "config/layers.h"
#include "config/render.h"
#include "tools/starter/tasks.h"

namespace swav::tools {
namespace {

constexpr int64_t large_collection = 50'000;  // from it on, a ResNet-50 pays
constexpr int least_teacher_size = 112;
constexpr int least_size_to_split = 48;
constexpr std::array teacher_keys = {"method.teacher", "method.second_teacher"};

bool follows_best(const StarterInputs& s) { return s.has_thumbnails() && s.method == "simclr"; }

config::Resolved read_recipe(const std::string& name) {
  config::require_recipes();
  return train::read_settings(config::load_file(config::find_config(name).value())).config;
}

// The nearest size that leaves the network no part of a patch, or of a cell of its last map.
int whole_size(const model::Spec& spec, double size) {
  const int patch = model::Model(spec, at::kMeta).backbone->least_size();
  const int unit = patch > 1 ? patch : 32;
  if (size >= spec.view.size) return spec.view.size;
  return std::min(static_cast<int>(std::max(std::lround(size / unit), 1L)) * unit, spec.view.size);
}

// The architecture, and the other keys in which a config's model differs from the defaults.
void copy_model(Draft& draft, const config::Resolved& config, const std::string& comment = "") {
  const std::string& arch = config.value("model.arch");
  draft.set("model.arch", arch, comment);
  model::Options options;
  const config::Resolved usual =
      config::read_yaml("arch: " + arch, [&](config::Section section) { options.read(section); });
  for (const config::Option& option : usual.options) {
    const std::string key = "model." + option.key;
    if (config.value(key) != option.value) draft.set(key, config.value(key));
  }
}

void sketch_model(Draft& draft, const StarterInputs& s, int size) {
  if (s.start) {
    draft.set("model.init", config::quote(s.start->source));
    copy_model(draft, s.start->spec.config);
    draft.set("augment.mean", s.start->spec.config.value("augment.mean"), "as the weights expect");
    draft.set("augment.std", s.start->spec.config.value("augment.std"));
    return;
  }
  const std::optional<std::string> arch = draft.given("model.arch");
  if (is_dense_task(s.wishes.task)) {
    draft.set("model.arch", "resnet18");
    return;
  }
  if (!arch && s.gpus == 0) {
    copy_model(draft, quick_recipe(s), "small enough for a CPU");
    if (s.learns_textures())
      draft.set("model.hidden_dim", 0, "a short run gains from a plain head");
    return;
  }
  const bool is_large = size > largest_small_crop && s.count >= large_collection;
  draft.set("model.arch", config::quote(arch.value_or(is_large ? "resnet50" : "resnet18")));
  if (arch && lowercase(*arch).starts_with("vit")) {
    draft.set("model.patch_size", std::clamp(size / 8, 1, 16), "suits the crops' size");
    return;
  }
  std::string_view stem = size <= 128 ? "imagenet_no_pool" : "imagenet";
  if (size <= largest_small_crop) stem = size <= 40 ? "small" : "small_pool";
  draft.set("model.stem", stem, "suits the crops' size");
}

void sketch_reading(Draft& draft, const image::Reading& reading) {
  if (reading.tile > 0)
    draft.set("data.tile", reading.tile, "large scenes are cut as they are read");
  if (!reading.decoding.value_range.empty())
    draft.set("data.value_range", reading.decoding.value_range, "from black to white");
  if (!reading.decoding.applies_scale) draft.set("data.apply_scale", false);
  if (reading.is_rgb()) return;
  draft.set("data.channels",
            reading.channels.word.empty() ? fmt::to_string(reading.channels.numbers)
                                          : reading.channels.word,
            "at their true values");
  if (reading.bands) draft.set("data.bands", *reading.bands);
  if (reading.no_data) draft.set("data.no_data", *reading.no_data);
  draft.set("data.band_mean", reading.mean);
  draft.set("data.band_std", reading.stddev);
  std::vector<int64_t> shown;
  for (const int channel : reading.shown()) shown.push_back(reading.chosen().at(channel));
  draft.set("data.rgb_bands", shown, "check that these are red, green and blue");
}

void sketch_crops(Draft& draft, const StarterInputs& s, int size) {
  const auto group = [](int side, int count, std::string_view scale) {
    return fmt::format("{{size: {}, count: {}, scale: [{}]}}", side, count, scale);
  };
  std::string groups = group(size, 2, "0.3, 1.0");
  if (s.method == "distill" || s.method == "supervised") {
    groups = group(size, 1, "0.75, 1.0");
  } else if (follows_best(s)) {
    groups = group(size, 4, "0.25, 1.0");
  } else if (s.learns_textures() && size >= least_size_to_split) {
    // A part at the scale of the whole keeps its texture, and costs a quarter.
    groups = group(size, 1, "0.6, 1.0") + ", " + group(size / 2, 1, "0.15, 0.35");
  } else if (s.gpus > 0 && size > largest_small_crop) {
    groups = group(size, 2, "0.14, 1.0") + ", " + group(size * 3 / 7 / 8 * 8, 6, "0.05, 0.14");
  }
  draft.set("augment.crops", '[' + groups + ']', "`swav-train preview` shows them");
}

// Methods that compare crops would match them by their colours alone, if nothing changed those.
void sketch_distortions(Draft& draft, const StarterInputs& s, int size) {
  const bool compares_crops = s.method != "distill" && s.method != "supervised";
  if (s.wishes.is_any_way_up) draft.set("augment.turn", 0.75, "any way up");
  if (!s.reading.is_rgb()) return;  // Their defaults keep the levels.
  if (s.wishes.colour_matters && !compares_crops) {
    draft.set("augment.jitter", 0, "colour matters");
  } else if (s.wishes.colour_matters) {
    draft.set("augment.jitter_strength", 0.4, "colour matters");
    draft.set("augment.saturation", 0.4);
    draft.set("augment.hue", 0.06);
  } else if (!compares_crops || s.gpus == 0 || size <= largest_small_crop) {
    draft.set("augment.jitter_strength",
              compares_crops ? quick_recipe(s).value("augment.jitter_strength") : "0.2",
              "if colour tells your images apart, see --colour-matters");
  }
  if (s.wishes.colour_matters || !compares_crops) draft.set("augment.grayscale", 0);
  if (size <= largest_small_crop || !compares_crops) draft.set("augment.blur", 0);
}

void sketch_teachers(Draft& draft, const StarterInputs& s, double share) {
  for (size_t i = 0; const Pretrained& teacher : s.teachers) {
    const std::string key = teacher_keys.at(i++);
    draft.set(key, config::quote(teacher.source),
              s.start && teacher.source == s.start->source ? "the start itself" : "");
    const double size = std::max<double>(share * teacher.spec.view.size, least_teacher_size);
    draft.set(key + "_size", whole_size(teacher.spec, size));
  }
  if (s.is_familiar) {
    draft.set("method.stages", "[4]", "the teacher knows such images, so its last word counts");
    draft.set("method.whitening", 0.25);
  } else if (s.teaches_itself()) {
    draft.set("method.stages", "[3, 4]", "near what the start gives already");
    draft.set("method.whitening", 0.5);
    if (s.start->spec.metadata()["norm"] == "batch") draft.set("model.norm", "frozen");
  }
}

}  // namespace

const config::Resolved& quick_recipe(const StarterInputs& s) {
  static const config::Resolved best = read_recipe("cifar10/15min/best");
  static const config::Resolved swav = read_recipe("cifar10/15min/swav");
  return follows_best(s) ? best : swav;
}

Draft sketch(const StarterInputs& s, const Sizes& sizes) {
  Draft draft(s.wishes.keys);
  draft.set("output", config::quote(s.wishes.output.string()));
  draft.set("data.path", config::quote(fs::absolute(s.wishes.images).lexically_normal().string()));
  if (s.broken_share > loader::DataOptions().max_broken / 2) {
    draft.set("data.max_broken", fmt::format("{:.2f}", std::min(2 * s.broken_share + 0.05, 1.0)),
              "some are broken; `swav-train scan` lists them");
  }
  sketch_reading(draft, s.reading);
  const int size = s.start ? whole_size(s.start->spec, sizes.crop) : sizes.crop;
  sketch_crops(draft, s, size);
  sketch_distortions(draft, s, size);
  sketch_model(draft, s, draft.largest_crop());
  draft.set("method.name", config::quote(s.method),
            s.has_thumbnails() && s.method == "swav"
                ? "on images this small, `init method.name=simclr` learns faster"
                : "");
  if (!s.wishes.task.empty()) {
    sketch_task(draft, s, sizes.crop, size);
    return draft;
  }
  sketch_teachers(draft, s, sizes.teachers);
  if (s.wishes.labelled)
    draft.set("monitor.knn.images", config::quote(fs::absolute(*s.wishes.labelled).string()));
  if (s.start && (s.wishes.labelled || draft.given("monitor.knn")))
    draft.set("monitor.knn.start_size", s.start->spec.view.size);
  return draft;
}

std::vector<model::Spec> teacher_specs(const StarterInputs& s, const train::Settings& settings) {
  std::vector<model::Spec> specs;
  for (size_t i = 0; const Pretrained& teacher : s.teachers) {
    model::Spec& spec = specs.emplace_back(teacher.spec);
    const std::string& size = settings.config.value(std::string(teacher_keys.at(i++)) + "_size");
    if (size != "auto") spec.view = image::View::whole(std::stoi(size));
  }
  return specs;
}

Costs Costs::of(const StarterInputs& s, const train::Settings& settings) {
  const model::Model student(settings.spec(), at::kMeta);
  Costs costs{.scoring = 1.0 * student.cost()};
  for (const image::CropGroup& group : settings.augment.crops)
    costs.student += 1.0 * group.count * student.backbone->activations(group.size) *
                     group.columns() / group.size;
  for (const model::Spec& spec : teacher_specs(s, settings))
    costs.teachers += model::Model(spec, at::kMeta).cost();
  if (s.start) costs.start = student.backbone->activations(s.start->spec.view.size);
  return costs;
}

}  // namespace swav::tools

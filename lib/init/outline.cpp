#include "init/outline.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/url.h"
#include "config/layers.h"
#include "config/render.h"

namespace swav::init {
namespace {

constexpr int64_t large_collection = 50'000;  // from it on, a ResNet-50 pays
constexpr int least_teacher_size = 112;
constexpr int least_size_to_split = 48;
constexpr double first_blocks_lr = 0.07;  // as a share of the last one's, when DINO continues
constexpr std::array teacher_keys = {"method.teacher", "method.second_teacher"};

std::string full_path(const fs::path& path) {
  return is_url(path.native()) ? path : fs::absolute(path).lexically_normal();
}

bool follows_best(const Inputs& s) { return s.has_thumbnails() && s.method == "simclr"; }

config::Resolved read_recipe(const std::string& name) {
  config::require_recipes();
  return train::read_settings(config::load_file(config::find_config(name).value())).config;
}

// The nearest size that leaves the network no part of a patch, or of a cell of its last map.
int fitting_size(const model::Spec& spec, double size) {
  const int unit = model::Model(spec, at::kMeta).backbone->size_multiple();
  if (size >= spec.view.size) return spec.view.size;
  return std::min(static_cast<int>(std::max(std::lround(size / unit), 1L)) * unit, spec.view.size);
}

// The architecture, and the other keys in which a config's model differs from the defaults.
void copy_model(config::Builder& config, const config::Resolved& from,
                const std::string& comment = "") {
  const std::string& arch = from.value("model.arch");
  config.set("model.arch", arch, comment);
  model::Options options;
  const config::Resolved usual =
      config::read_yaml("arch: " + arch, [&](config::Section section) { options.read(section); });
  for (const config::Option& option : usual.options) {
    const std::string key = "model." + option.key;
    if (from.value(key) != option.value) config.set(key, from.value(key));
  }
}

int largest_crop(const config::Builder& config, const Inputs& s) {
  config::Node node = config.node();
  std::erase_if(node.children, [](const config::Node& child) { return child.key != "augment"; });
  config::Reader reader(std::move(node));
  image::AugmentOptions augment;
  read(reader.root().section("augment"), augment, s.reading.is_rgb());
  return augment.largest_size();
}

void propose_model(config::Builder& config, const Inputs& s, int size) {
  if (s.initial) {
    config.set("model.init", config::quote(s.initial->source));
    copy_model(config, s.initial->spec.config);
    config.set("augment.mean", s.initial->spec.config.value("augment.mean"),
               "as the weights expect");
    config.set("augment.std", s.initial->spec.config.value("augment.std"));
    return;
  }
  const std::optional<std::string> arch = config.given("model.arch");
  if (s.is_dense()) {
    config.set("model.arch", "resnet18");
    return;
  }
  if (!arch && s.gpus == 0) {
    copy_model(config, quick_recipe(s), "small enough for a CPU");
    if (s.learns_textures())
      config.set("model.hidden_dim", 0, "a short run gains from a plain head");
    return;
  }
  const bool is_large = size > largest_small_crop && s.count >= large_collection;
  config.set("model.arch", config::quote(arch.value_or(is_large ? "resnet50" : "resnet18")));
  const model::Family* family = model::family_of(arch.value_or(""));
  if (!family || !family->keys_for_size) return;
  for (const auto& [key, yaml] : family->keys_for_size(size))
    config.set("model." + key, yaml, "suits the crops' size");
}

void propose_reading(config::Builder& config, const image::Reading& reading) {
  if (reading.tile > 0)
    config.set("data.tile", reading.tile, "large scenes are cut as they are read");
  if (!reading.decoding.value_range.empty())
    config.set("data.value_range", reading.decoding.value_range, "from black to white");
  if (!reading.decoding.applies_scale) config.set("data.apply_scale", false);
  if (reading.is_rgb()) return;
  config.set("data.channels",
             reading.channels.word.empty() ? fmt::to_string(reading.channels.numbers)
                                           : reading.channels.word,
             reading.has_z_scores ? "" : "at their true values");
  if (reading.has_z_scores) config.set("data.z_score", true, "the scans have no common unit");
  if (!reading.windows.empty()) config.set("data.windows", fmt::to_string(reading.windows));
  if (reading.bands) config.set("data.bands", *reading.bands);
  if (reading.no_data) config.set("data.no_data", *reading.no_data);
  config.set("data.band_mean", reading.mean);
  config.set("data.band_std", reading.stddev);
  std::vector<int64_t> shown;
  for (const int channel : reading.shown()) shown.push_back(reading.chosen().at(channel));
  config.set("data.rgb_bands", shown, "check that these are red, green and blue");
}

void propose_crops(config::Builder& config, const Inputs& s, int size) {
  const auto group = [](int side, int count, std::string_view scale) {
    return fmt::format("{{size: {}, count: {}, scale: [{}]}}", side, count, scale);
  };
  std::string groups = group(size, 2, "0.3, 1.0");
  if (s.keeps_detail) {
    // The smallest have the images' own scale, or that of the largest size that `fit` tries.
    groups = group(size, 1, fmt::format("{:.2f}, 1.0", std::max(std::pow(size / s.side, 2), 0.25)));
  } else if (s.method == "distill" || s.method == "supervised") {
    groups = group(size, 1, "0.75, 1.0");
  } else if (follows_best(s)) {
    groups = group(size, 4, "0.25, 1.0");
  } else if (s.learns_textures() && size >= least_size_to_split) {
    // A part at the scale of the whole keeps its texture, and costs a quarter.
    groups = group(size, 1, "0.6, 1.0") + ", " + group(size / 2, 1, "0.15, 0.35");
  } else if (s.gpus > 0 && size > largest_small_crop) {
    groups = group(size, 2, "0.14, 1.0") + ", " + group(size * 3 / 7 / 8 * 8, 6, "0.05, 0.14");
  }
  config.set("augment.crops", '[' + groups + ']', "`swav-train preview` shows them");
}

// Methods that compare crops would match them by their colours alone, if nothing changed those.
void propose_distortions(config::Builder& config, const Inputs& s, int size) {
  const bool compares_crops = s.method != "distill" && s.method != "supervised";
  if (s.request.is_any_way_up) config.set("augment.turn", 0.75, "any way up");
  if (!s.reading.is_rgb()) return;  // Their defaults keep the levels.
  if (s.request.colour_matters && !compares_crops) {
    config.set("augment.jitter", 0, "colour matters");
  } else if (s.request.colour_matters) {
    config.set("augment.jitter_strength", 0.4, "colour matters");
    config.set("augment.saturation", 0.4);
    config.set("augment.hue", 0.06);
  } else if (s.annotations.are_objects_rare) {
    config.set("augment.jitter_strength", 0.6, "a few objects must stand for every exposure");
    config.set("augment.saturation", 0.27, "colours change little; see --colour-matters");
    config.set("augment.hue", 0.067);
  } else if (!compares_crops || s.gpus == 0 || size <= largest_small_crop) {
    config.set("augment.jitter_strength",
               compares_crops ? quick_recipe(s).value("augment.jitter_strength") : "0.2",
               "if colour tells your images apart, see --colour-matters");
  }
  if (s.request.colour_matters || !compares_crops) config.set("augment.grayscale", 0);
  if (size <= largest_small_crop || !compares_crops) config.set("augment.blur", 0);
}

void keep_statistics(config::Builder& config, const Pretrained& initial) {
  if (initial.spec.metadata()["norm"] == "batch") config.set("model.norm", "frozen");
}

void propose_teachers(config::Builder& config, const Inputs& s, double share) {
  for (size_t i = 0; const Pretrained& teacher : s.teachers) {
    const std::string key = teacher_keys.at(i++);
    config.set(key, config::quote(teacher.source),
               s.initial && teacher.source == s.initial->source
                   ? "a frozen copy of the initial weights"
                   : "");
    const double size = std::max<double>(share * teacher.spec.view.size, least_teacher_size);
    config.set(key + "_size", fitting_size(teacher.spec, size));
  }
  if (s.keeps_detail)
    config.set("method.patch_weight", 1, "so that small objects are not forgotten");
  if (s.is_familiar) {
    config.set("method.stages", "[4]",
               "the teacher knows such images, so its last stage is enough");
    config.set("method.whitening", 0.25);
  } else if (s.teaches_itself()) {
    config.set("method.stages", "[3, 4]", "close to the features that it has already");
    config.set("method.whitening", 0.5);
    keep_statistics(config, *s.initial);
  }
}

// DINOv2's additions suit transformers. On a CPU, iBOT's loss is not worth its time.
void propose_dino(config::Builder& config, const Inputs& s) {
  if (s.initial) {
    for (const auto& [key, yaml] : s.initial->dino_head)
      config.set(key, yaml, "as in its own head");
    if (s.needs_low_lr && s.initial->dino_head.empty()) keep_statistics(config, *s.initial);
  }
  if (!s.initial || s.initial->dino_head.empty()) {
    // The targets of a new head with hidden layers are noise, from which the backbone would learn.
    if (s.initial) config.set("model.hidden_dim", 0, "a linear head keeps the features' geometry");
    config.set("model.feature_dim", 256);
  }
  config.set("method.freeze_prototypes", "0 steps");
  const train::Settings settings = train::read_settings(config.node());
  const auto blocks = model::Model(settings.spec(), at::kMeta).backbone->transformer_blocks();
  if (blocks == 0) return;
  if (s.initial) {
    config.set("optim.layer_decay", fmt::format("{:.2f}", std::pow(first_blocks_lr, 1.0 / blocks)),
               "the first blocks change least");
  }
  config.set("method.koleo_weight", 0.1);
  if (s.gpus > 0) config.set("method.ibot_weight", 1);
}

void propose_task(config::Builder& config, const Inputs& s, int side) {
  const tasks::Task& task = *s.task();
  config.set("method.head", task.heads.front());
  if (task.propose) task.propose(config, s.for_task(), side);
  // Masks and boxes are mirrored with their image, but a label such as "points left" is not.
  if (!task.is_dense && !s.request.is_any_way_up)
    config.set("augment.flip", 0, "0.5 is better if mirroring cannot change a label");
  if (s.request.labelled)
    config.set("method.validation", config::quote(full_path(*s.request.labelled)));
}

}  // namespace

const config::Resolved& quick_recipe(const Inputs& s) {
  static const config::Resolved best = read_recipe("cifar10/15min/best");
  static const config::Resolved swav = read_recipe("cifar10/15min/swav");
  return follows_best(s) ? best : swav;
}

config::Builder outline(const Inputs& s, const Sizes& sizes) {
  config::Builder config(s.request.keys);
  config.set("output", config::quote(s.request.output.string()));
  config.set("data.path", config::quote(full_path(s.request.images)));
  if (s.request.targets) config.set("data.targets", config::quote(full_path(*s.request.targets)));
  if (s.broken_share > loader::DataOptions().max_broken / 2) {
    config.set("data.max_broken", fmt::format("{:.2f}", std::min(2 * s.broken_share + 0.05, 1.0)),
               "some are broken; `swav-train scan` lists them");
  }
  propose_reading(config, s.reading);
  const int size = s.initial ? fitting_size(s.initial->spec, sizes.crop) : sizes.crop;
  propose_crops(config, s, size);
  propose_distortions(config, s, size);
  propose_model(config, s, largest_crop(config, s));
  config.set("method.name", config::quote(s.method),
             s.has_thumbnails() && s.method == "swav"
                 ? "on images this small, `init method.name=simclr` learns faster"
                 : "");
  if (s.task()) {
    propose_task(config, s, s.is_dense() ? sizes.crop : size);
    return config;
  }
  if (!s.teachers.empty()) propose_teachers(config, s, sizes.teachers);
  if (s.request.labelled)
    config.set("monitor.knn.images", config::quote(full_path(*s.request.labelled)));
  if (s.initial && (s.request.labelled || config.given("monitor.knn")))
    config.set("monitor.knn.start_size", s.initial->spec.view.size);
  if (s.method == "dino") propose_dino(config, s);
  return config;
}

std::vector<model::Spec> teacher_specs(const Inputs& s, const train::Settings& settings) {
  std::vector<model::Spec> specs;
  for (size_t i = 0; const Pretrained& teacher : s.teachers) {
    model::Spec& spec = specs.emplace_back(teacher.spec);
    const std::string& size = settings.config.value(std::string(teacher_keys.at(i++)) + "_size");
    if (size != "auto") spec.view = image::View::whole(std::stoi(size));
  }
  return specs;
}

Costs Costs::of(const Inputs& s, const train::Settings& settings) {
  const model::Model student(settings.spec(), at::kMeta);
  Costs costs{.scoring = 1.0 * student.cost()};
  for (const image::CropGroup& group : settings.augment.crops)
    costs.student += 1.0 * group.count * student.backbone->activations(group.size) *
                     group.columns() / group.size;
  for (const model::Spec& spec : teacher_specs(s, settings))
    costs.teachers += model::Model(spec, at::kMeta).cost();
  if (s.initial) costs.initial = student.backbone->activations(s.initial->spec.view.size);
  return costs;
}

}  // namespace swav::init

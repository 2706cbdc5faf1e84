#include "tools/starter.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/layers.h"
#include "config/reader.h"
#include "config/render.h"
#include "dataset/survey.h"
#include "device/memory.h"
#include "gpu/gpu.h"
#include "train/settings.h"

namespace swav::tools {
namespace {

constexpr int64_t images_looked_at = 100;
constexpr int64_t small_collection = 5'000;   // below it, pretrained weights do far better
constexpr int64_t large_collection = 50'000;  // from it on, a ResNet-50 pays
constexpr int largest_small_crop = 64;
constexpr double values_for_a_cpu = 5e10;  // of the backbone, over the run: some minutes
constexpr double bytes_for_a_value = 12;   // float32, and room for the rest of a step
constexpr int64_t long_run = 20'000;       // steps, from which the paper's rate is best

// A run that cannot afford these epochs does better on more steps with crops of half the size.
constexpr int64_t few_epochs = 20;
constexpr int least_size_to_halve = 32;
constexpr double halved_share = 0.9;     // of the steps
constexpr double halved_cost = 1.0 / 3;  // of a step at full size

using ModelKeys = std::vector<std::pair<std::string, std::string>>;  // YAML values

struct Plan {
  bool is_quick;  // a small network from scratch, set as in the quick recipe
  int size;
  int small_crops;
  ModelKeys model;
  int64_t batch;
  int64_t piece;  // the images that fit in memory
  int64_t steps_per_epoch;
  int64_t steps;
  bool starts_small;
  int64_t prototypes;

  int small_size() const { return size * 3 / 7 / 8 * 8; }
};

int choose_size(const StarterInputs& s) {
  const int natural = std::max(s.short_side / 8 * 8, 8);
  if (!s.start) return std::min(natural, s.gpus > 0 ? 224 : largest_small_crop);
  const int known = s.start->spec.view.size;
  return std::clamp(natural, std::min(known, 96), known);
}

// The recipe whose settings suit a small network from scratch on a CPU.
const config::Resolved& quick_recipe() {
  config::require_recipes();
  static const config::Resolved recipe =
      train::read_settings(config::load_file(config::find_config("cifar10/15min/swav").value()))
          .config;
  return recipe;
}

model::Options read_model(const ModelKeys& keys, config::Resolved* resolved = nullptr) {
  std::string yaml;
  for (const auto& [key, value] : keys) yaml += fmt::format("{}: {}\n", key, value);
  model::Options options;
  config::Resolved all =
      config::read_yaml(yaml, [&](config::Section section) { options.read(section); });
  if (resolved) *resolved = std::move(all);
  return options;
}

// The architecture, and the other keys in which a config's model differs from the defaults.
ModelKeys keys_of(const config::Resolved& config) {
  ModelKeys keys = {{"arch", config.value("model.arch")}};
  config::Resolved usual;
  read_model(keys, &usual);
  for (const config::Option& option : usual.options) {
    const std::string& value = config.value("model." + option.key);
    if (value != option.value) keys.emplace_back(option.key, value);
  }
  return keys;
}

ModelKeys choose_model(const StarterInputs& s, int size) {
  if (s.start) return keys_of(s.start->spec.config);
  if (s.gpus == 0) return keys_of(quick_recipe());
  if (size <= largest_small_crop)
    return {{"arch", "resnet18"}, {"stem", size <= 40 ? "small" : "small_pool"}};
  return {{"arch", s.count < large_collection ? "resnet18" : "resnet50"},
          {"stem", size <= 128 ? "imagenet_no_pool" : "imagenet"}};
}

// The backbone's values for all crops of an image.
double cost_of(const Plan& plan) {
  const model::Model shapes({read_model(plan.model)}, at::kMeta);
  return 2.0 * shapes.backbone->activations(plan.size) +
         1.0 * plan.small_crops * shapes.backbone->activations(plan.small_size());
}

int64_t power_of_two_below(double value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(value, 1.0))));
}

// Several steps an epoch, and on a CPU, where a large batch is no faster, enough steps in all.
int64_t choose_batch(const StarterInputs& s, double cost) {
  double wanted = std::min(s.count / 4.0, 256.0);
  if (s.gpus == 0) wanted = std::min(wanted, std::max(values_for_a_cpu / cost / 1000, 32.0));
  const int64_t batch = power_of_two_below(std::min<double>(std::max(wanted, 16.0), s.count));
  return s.gpus > 1 && batch >= s.gpus ? batch / s.gpus * s.gpus : batch;
}

int64_t choose_steps(const StarterInputs& s, const Plan& plan, double cost) {
  if (s.gpus > 0) return std::max<int64_t>((s.start ? 30 : 200) * plan.steps_per_epoch, 1000);
  const auto affordable = static_cast<int64_t>(values_for_a_cpu / cost / plan.batch);
  const int64_t useful = std::max<int64_t>((s.start ? 30 : 100) * plan.steps_per_epoch, 400);
  return std::clamp<int64_t>(affordable, 100, useful);
}

int64_t choose_prototypes(const StarterInputs& s, const Plan& plan) {
  const int64_t seen = std::min(s.count, plan.steps * plan.batch);
  if (s.start && s.start->prototypes > 0 && s.start->prototypes * 10 <= seen)
    return s.start->prototypes;
  const int64_t root = std::llround(std::sqrt(seen));
  if (plan.is_quick) return std::max<int64_t>(std::min({4 * root, 4 * plan.batch, seen / 4}), 2);
  return std::clamp<int64_t>(root, 2, s.gpus > 0 ? 3000 : 2 * plan.batch);
}

Plan make_plan(const StarterInputs& s, std::optional<int64_t> steps) {
  Plan plan{.is_quick = s.gpus == 0 && !s.start, .size = choose_size(s)};
  plan.small_crops = s.gpus > 0 && plan.size > largest_small_crop ? 6 : 0;
  plan.model = choose_model(s, plan.size);
  const double cost = cost_of(plan);
  plan.batch = choose_batch(s, cost);
  plan.piece = power_of_two_below(s.memory / bytes_for_a_value / cost);
  plan.steps_per_epoch = s.count / plan.batch;
  plan.steps = steps.value_or(choose_steps(s, plan, cost));
  plan.starts_small = plan.is_quick && plan.size >= least_size_to_halve &&
                      plan.steps < few_epochs * plan.steps_per_epoch;
  if (plan.starts_small)
    plan.steps = std::llround(plan.steps / (halved_share * halved_cost + 1 - halved_share));
  if (plan.steps >= 10 * plan.steps_per_epoch) plan.steps -= plan.steps % plan.steps_per_epoch;
  plan.prototypes = choose_prototypes(s, plan);
  return plan;
}

// A config's text, with comments in a column.
class Writer {
 public:
  template <typename... Args>
  void line(std::string_view comment, fmt::format_string<Args...> format, Args&&... args) {
    const std::string setting = fmt::format(format, std::forward<Args>(args)...);
    text_ += comment.empty() ? setting + '\n' : fmt::format("{:<30} # {}\n", setting, comment);
  }

  // A section's key, with the quick recipe's value.
  void copy(std::string_view comment, std::string_view key) {
    line(comment, "  {}: {}", key.substr(key.find('.') + 1), quick_recipe().value(key));
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void write_augment(Writer& out, const StarterInputs& s, const Plan& plan) {
  out.line("", "augment:");
  out.line("`swav-train preview` shows them", "  crops:");
  out.line("", "    - {{size: {}, count: 2, scale: [{}, 1.0]}}", plan.size,
           plan.small_crops > 0 ? 0.14 : 0.3);
  if (plan.small_crops > 0) {
    out.line("", "    - {{size: {}, count: {}, scale: [0.05, 0.14]}}", plan.small_size(),
             plan.small_crops);
  } else {
    out.line("lower it if colour is what tells your images apart", "  jitter_strength: 0.5");
  }
  if (plan.size <= largest_small_crop) out.line("small crops have no detail to spare", "  blur: 0");
  if (plan.starts_small) {
    out.line("more steps in the same time", "  start_small: {{factor: 0.5, until: {} steps}}",
             std::llround(halved_share * plan.steps));
  }
  if (!s.start) return;
  out.line("as the weights expect", "  mean: {}", s.start->spec.config.value("augment.mean"));
  out.line("", "  std: {}", s.start->spec.config.value("augment.std"));
}

void write_model(Writer& out, const StarterInputs& s, const ModelKeys& keys) {
  out.line("", "model:");
  if (s.start) out.line("", "  init: {}", config::quote(s.start->file.string()));
  for (const auto& [key, value] : keys) {
    std::string_view comment;
    if (!s.start && key == "arch" && s.gpus == 0) comment = "small enough for a CPU";
    if (!s.start && key == "stem") comment = "suits the crops' size";
    out.line(comment, "  {}: {}", key, value);
  }
}

void write_method(Writer& out, const Plan& plan) {
  out.line("", "method:\n  name: swav");
  out.line("clusters; several for each kind of image is best", "  prototypes: {}", plan.prototypes);
  if (plan.is_quick) {
    out.copy("sharp targets learn sooner", "method.epsilon");
    out.copy("", "method.sinkhorn_iterations");
    out.copy("", "method.freeze_prototypes");
    return;
  }
  out.line("", "  freeze_prototypes: {} steps", std::min<int64_t>(plan.steps / 20, 1000));
  const int64_t batches = plan.prototypes / plan.batch;
  if (plan.prototypes <= 2 * plan.batch || batches >= plan.steps / 2) return;
  out.line("a batch alone is too few to share among them", "  queue_length: {}",
           batches * plan.batch);
  out.line("", "  queue_start: {} steps", plan.steps / 10);
}

void write_optimiser(Writer& out, const StarterInputs& s, const Plan& plan) {
  const double for_batch = std::sqrt(plan.batch / 256.0);
  const double lr = (plan.steps < long_run ? 2.4 : 0.6) * for_batch;
  out.line("", "optim:");
  if (plan.is_quick) {
    const config::Resolved& recipe = quick_recipe();
    out.copy("gets further than SGD in a short run", "optim.name");
    out.line("for this batch", "  lr: {:.2g}", std::stod(recipe.value("optim.lr")) * for_batch);
    out.copy("", "optim.nesterov");
    out.line("", "  larc: {{trust: {}, norm_and_bias: {}}}", recipe.value("optim.larc.trust"),
             recipe.value("optim.larc.norm_and_bias"));
    out.copy("", "optim.lr_multipliers");
  } else if (s.start) {
    out.line("gentle, to keep what the weights know", "  lr: {:.2g}", lr / 20);
    out.line("", "  lr_multipliers: {{projection_head: 20, prototypes: 20}}");
  } else {
    out.line("for this batch and length", "  lr: {:.2g}", lr);
  }
  out.line("", "schedule: {{warmup: {} steps, final_lr: 0}}",
           std::min<int64_t>(plan.steps / 20, 2000));
}

void write_training(Writer& out, const Plan& plan) {
  out.line("", "train:\n  batch_size: {}", plan.batch);
  if (plan.piece < plan.batch) out.line("what fits in memory", "  micro_batch: {}", plan.piece);
  const int64_t epochs = plan.steps / plan.steps_per_epoch;
  const bool is_whole = plan.steps % plan.steps_per_epoch == 0;
  out.line("longer is better, and a finished run can go on", "  length: {}",
           (is_whole ? config::epochs(epochs) : config::steps(plan.steps)).text());
  if (plan.steps < 1000) out.line("", "  log_every: {} steps", plan.steps < 200 ? 5 : 20);
}

}  // namespace

StarterInputs StarterInputs::find(const fs::path& images, const fs::path& output,
                                  const std::optional<fs::path>& weights,
                                  const model::Overrides& overrides) {
  const dataset::ImageSet set = dataset::ImageSet::open(images);
  for (const std::string& note : set.notes()) log::warn("{}", note);
  const dataset::ImageSet sample = dataset::sample(set, images_looked_at);
  const dataset::Survey survey = dataset::survey(sample, 4);
  for (const std::string& note : survey.notes()) log::warn("in a sample of the images: {}", note);
  if (survey.readable < 2) {
    throw InputError("training takes at least 2 readable images, and {} has {} among the {} tried",
                     images.string(), survey.readable, sample.size());
  }
  StarterInputs s{.images = fs::absolute(images).lexically_normal(),
                  .output = output,
                  .count = set.size(),
                  .short_side = survey.short_sides.quantile(0.5),
                  .broken_share = 1.0 * survey.broken.size() / sample.size(),
                  .gpus = gpu::count()};
  s.memory = s.gpus > 0 ? gpu::cuda().describe(0).bytes : device::host_memory_limit() / 2;
  if (weights) {
    const model::Weights file = model::read_weights(*weights);
    s.start = {fs::absolute(*weights), model::spec_of(file, overrides)};
    const bool has_head = !model::projection_facts(file).empty();
    if (has_head && file.extent("prototypes.weight", 2, 1) == s.start->spec.options.feature_dim)
      s.start->prototypes = file.extent("prototypes.weight", 2, 0);
  } else if (s.count < small_collection) {
    log::info(
        "{} are few to learn from alone; starting from pretrained weights with --from "
        "WEIGHTS usually does far better",
        count_of(s.count, "image"));
  }
  return s;
}

std::string starter_config(const StarterInputs& s, std::optional<int64_t> steps) {
  const Plan plan = make_plan(s, steps);
  Writer out;
  out.line("", "# For {} of about {} pixels, on {}. `swav-train options` lists every key.",
           count_of(s.count, "image"), s.short_side,
           s.gpus > 0 ? count_of(s.gpus, "GPU") + " with --nproc auto" : "a CPU");
  if (!s.start && s.count < small_collection)
    out.line("", "# So few images do far better from pretrained weights: `init --from WEIGHTS`.");
  out.line("", "output: {}", config::quote(s.output.string()));
  out.line("", "data:\n  path: {}", config::quote(s.images.string()));
  if (s.broken_share > loader::DataOptions().max_broken / 2) {
    out.line("some are broken; `swav-train scan` lists them", "  max_broken: {:.2f}",
             std::min(2 * s.broken_share + 0.05, 1.0));
  }
  write_augment(out, s, plan);
  write_model(out, s, plan.model);
  write_method(out, plan);
  write_optimiser(out, s, plan);
  write_training(out, plan);
  return out.text();
}

}  // namespace swav::tools

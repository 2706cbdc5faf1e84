#include "tasks/task.h"

#include "base/text.h"
#include "config/layers.h"

namespace swav::tasks {
namespace {

// Null if there is none.
const Task* task_with(std::string_view head) {
  const auto found = std::ranges::find_if(
      all(), [&](const Task& task) { return std::ranges::count(task.heads, head) > 0; });
  return found == all().end() ? nullptr : &*found;
}

Builder read_supervised(config::Section section, int /*crops*/) {
  double label_share = 1;
  section.read("label_share", label_share,
               "Train on this share of the images, equally many of each class, chosen by the seed",
               {.low = 0, .high = 1, .excludes_low = true});
  std::vector<std::string> heads;
  for (const Task& task : all()) {
    if (task.read) std::ranges::copy(task.heads, std::back_inserter(heads));
  }
  std::string head = default_head;
  section.choose("head", head, "The task; linear, arcface and cosface are for classification",
                 heads);
  const Task& task = *task_with(head);
  Builder found = task.read(section, head);
  found.label_share = label_share;
  found.is_dense = task.is_dense;
  if (task.is_dense) found.want = model::Want::maps;
  return found;
}

const Registry<methods::Entry> supervised_entry([] {
  return methods::Entry{"supervised", read_supervised};
});

}  // namespace

std::vector<std::string> trained_names() {
  std::vector<std::string> names;
  for (const Task& task : all()) {
    if (task.read) names.push_back(task.name);
  }
  return names;
}

void recognise_head(const weights::Weights& weights, model::Model& model) {
  const Task* task = task_with(weights::keys::task.in(weights.metadata).value_or(default_head));
  if (task && weights::keys::classes.in(weights.metadata)) task->recognise(weights, model);
  if (!model.head) task_with(default_head)->recognise(weights, model);
  if (!model.head) model::recognise_projection(weights, model);
}

config::Node with_implied_keys(config::Node config) {
  const Task* task = task_with(config.word_at("method.head"));
  const model::Family* family = model::family_of(config.word_at("model.arch"));
  if (config.word_at("method.name") != "supervised" || !task || !task->implied_keys || !family)
    return config;
  for (const auto& [key, yaml] : task->implied_keys(config)) {
    if (family->has_key(key) && !config.value_at("model." + key))
      config::set_value(config, "model." + key, yaml, config.value_at("method.head")->place);
  }
  return config;
}

dataset::ImageSet open_whole_images(const LabelledImages& data) {
  image::Reading whole = data.reading;
  whole.tile = 0;
  return dataset::ImageSet::open(data.images, data.listing).read_as(whole);
}

dataset::ImageSet cut_for_training(const dataset::ImageSet& annotated, const LabelledImages& data) {
  if (data.reading.tile == 0) return annotated;
  if (data.reading.has_z_scores) {
    throw InputError(
        "data.z_score would scale each tile in training, and the whole image in prediction; set "
        "data.tile to 0");
  }
  image::Reading tiled = annotated.reading();
  tiled.tile = data.reading.tile;
  tiled.skips_empty = false;
  return annotated.read_as(tiled);
}

const image::CropGroup& only_group(const Context& context) {
  if (context.crops.size() != 1)
    context.config.refuse("augment.crops",
                          "must have one group for this task, such as [{size: 300}]");
  return context.crops.front();
}

void see_whole_images(model::Model& model) {
  model.spec.view = image::View::whole(model.spec.view.size);
}

at::Tensor global_mean(const at::Tensor& own_sum, const at::Tensor& own_count,
                       const dist::Group& ranks) {
  const at::Tensor count = own_count.detach().to(at::kFloat).clone();
  ranks.sum(count.view({1}));
  return own_sum.mul(ranks.size()).div(count.clamp_min(1e-6));
}

void propose_stretched_crops(config::Builder& config, int size, double least_scale,
                             double most_ratio) {
  config.set("augment.crops",
             fmt::format("[{{size: {}, stretch: true, scale: [{}, 1.0]}}]", size, least_scale),
             "`swav-train preview` shows them");
  config.set("augment.ratio", fmt::format("[{:.3g}, {:.3g}]", 1 / most_ratio, most_ratio));
}

}  // namespace swav::tasks

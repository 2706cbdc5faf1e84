#include "train/checks/footprint.h"

#include <algorithm>
#include <bit>

namespace swav::train {
namespace {

constexpr double usable_share = 0.8;

std::string_view remedy_for(const State::Entry& entry) {
  if (entry.name == "method.targets")
    return "more ranks, or a smaller method.target_dim or data.sample";
  if (entry.role == State::Role::internal)
    return "a shorter method.queue_length, a smaller model.feature_dim or more ranks";
  if (entry.kind == State::Kind::output)
    return "fewer prototypes or classes, or a smaller model.feature_dim";
  return entry.part == State::Part::head ? "a smaller model.hidden_dim or model.feature_dim"
                                         : "a smaller model.arch or model.width";
}

// For one crop: the features, and the output of each linear layer, each with about two more of its
// size.
model::Kept kept_by_linear_layers(const model::Model& model) {
  int64_t outputs = model.backbone->features();
  for (const State::Entry& entry : model.state.entries()) {
    if (entry.part == State::Part::head && entry.tensor.dim() == 2)
      outputs += entry.full_shape()[0];
  }
  return {.floats = 3.0 * outputs};
}

}  // namespace

Footprint::Footprint(const Job& job, const Objective& objective, at::ScalarType type) {
  const Settings& settings = job.settings;
  // A weight, its gradient, its moments, and its copy in the activations' type.
  const double copies = 3 + settings.optim.is_adam() + (type == at::kFloat ? 0 : 0.5);
  for (const State::Entry& entry : objective.model.state.entries())
    state[remedy_for(entry)] += entry.tensor.nbytes() * (entry.tensor.requires_grad() ? copies : 1);

  const model::Backbone& backbone = *objective.model.backbone;
  double in_head = objective.setup.kept.bytes(type);
  model::Want want = settings.method.builder.want;
  for (const image::CropGroup& group : settings.augment.crops) {
    const double squares = 1.0 * group.count * group.columns() / group.size;
    const model::Kept kept = backbone.kept(group.size);
    per_micro_batch_image +=
        squares * (settings.model.freeze_backbone ? kept.without_gradients() : kept).bytes(type);
    in_head += group.count * kept_by_linear_layers(objective.model).bytes(type);
    if (std::exchange(want, model::Want::pooled) == model::Want::maps)
      in_head += squares * backbone.kept_maps(group.size).bytes(type);
  }
  (objective.accumulates() ? per_micro_batch_image : per_image) += in_head;

  const auto& targets = objective.setup.targets;
  const loader::Layout pixels(targets ? job.images.with_targets(targets) : job.images,
                              settings.augment.crops, 1);
  per_image += pixels.bytes;
}

double Footprint::state_bytes() const {
  double bytes = 0;
  for (const auto& [remedy, part] : state) bytes += part;
  return bytes;
}

double Footprint::peak(int64_t images, int64_t micro_batch) const {
  return state_bytes() + images * per_image + micro_batch * per_micro_batch_image;
}

int64_t Footprint::micro_batch_within(double bytes, int64_t images) const {
  const double most = (usable_share * bytes - peak(images, 0)) / per_micro_batch_image;
  if (most >= images) return images;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(most, 0.0))));
}

}  // namespace swav::train

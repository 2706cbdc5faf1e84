#include "model/model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

#include "base/log.h"
#include "ops/normalise.h"
#include "weights/origin.h"

namespace swav::model {

Model::Model(Spec model_spec, at::Device device, std::optional<uint64_t> seed)
    : spec(std::move(model_spec)), device_(device), seed_(seed) {
  const nn::Scope scope(state, device, seed, State::Part::backbone);
  backbone = spec.options.make_backbone(spec.options.freeze_backbone ? scope.frozen() : scope,
                                        spec.reading.channel_count());
}

const Model& Model::add_network(const std::string& name, Model network, bool stands_for_model) {
  for (const State::Entry& entry : network.state.entries()) {
    entry.tensor.set_requires_grad(false);
    const bool is_tracked = stands_for_model && entry.role == State::Role::statistic;
    state.add({.name = name + '.' + entry.name,
               .tensor = entry.tensor,
               .kind = is_tracked ? State::Kind::tracked : State::Kind::other});
  }
  if (stands_for_model) scored_ = name;
  return *(networks_[name] = std::make_unique<Model>(std::move(network)));
}

at::Tensor Model::input_of(const at::Tensor& view, at::ScalarType type) const {
  const at::Tensor crops = view.flatten(0, 1);
  return spec.reading.is_rgb() ? ops::normalise(crops, spec.mean, spec.stddev, type)
                               : crops.to(type).permute({0, 3, 1, 2});
}

Features Model::encode(std::span<const at::Tensor> views, nn::Pass& pass, Want want,
                       std::span<const nn::Masking> masks) const {
  Features all;
  std::vector<at::Tensor> pooled;
  for (const at::Tensor& view : views) {
    if (std::min(view.size(2), view.size(3)) < backbone->least_size()) {
      throw InputError(
          "crops of {} pixels are smaller than the {} that the backbone's patches need; raise "
          "their size in augment.crops, or --image-size",
          view.size(2), backbone->least_size());
    }
    if (!masks.empty()) pass.masking = masks[pooled.size()];
    const Features own = (*backbone)(input_of(view, pass.first_stage().type), pass,
                                     pooled.empty() ? want : Want::pooled);
    if (pooled.empty()) all = own;
    pooled.push_back(own.pooled.unflatten(0, {view.size(0), view.size(1)}));
  }
  pass.masking = {};
  all.pooled = at::cat(pooled, 1);
  return all;
}

weights::LoadReport Model::start_from(weights::Weights weights, const dist::Group& ranks) const {
  // The tensors would fit all the same.
  std::vector<std::string> keys = {"augment.mean", "augment.std"};
  for (const std::string& key : spec.options.family->unseen_keys) keys.push_back("model." + key);
  for (const std::string& key : keys) {
    const auto theirs = weights.metadata.find(key.substr(key.find('.') + 1));
    const std::string& ours = spec.config.value(key);
    if (theirs == weights.metadata.end() || theirs->second == ours) continue;
    log::warn("{} is {}, but model.init was trained with {}; set it to that, unless you mean to",
              spec.config.mention(key), ours, theirs->second);
  }
  if (has_other_classes(weights.metadata)) {
    for (const State::Entry& entry : state.entries()) {
      if (entry.kind == State::Kind::output) weights.tensors.erase(entry.name);
    }
  }
  const std::string& first = spec.options.family->input_weight;
  if (!spec.reading.is_rgb() && weights.extent(first, 4, 1) == 3 &&
      !weights.metadata.contains("channels")) {
    const at::Tensor rgb = weights.tensors.at(first).to(at::kFloat);
    const at::Tensor wide =
        rgb.new_zeros({rgb.size(0), spec.reading.channel_count(), rgb.size(2), rgb.size(3)});
    for (int colour = 0; const int channel : spec.reading.shown()) {
      wide.select(1, channel)
          .add_(rgb.select(1, colour), 1 / image::Reading::shown_range / spec.stddev.at(colour));
      ++colour;
    }
    weights.tensors.at(first) = wide;
  }
  return load_weights(weights, state, ranks);
}

bool Model::has_other_classes(const formats::Metadata& theirs) const {
  const std::optional<weights::Lines> classes = weights::keys::classes.in(theirs);
  return classes && classes != weights::keys::classes.in(metadata());
}

formats::Metadata Model::metadata() const {
  formats::Metadata stored = spec.metadata();
  if (head) stored.merge(head->metadata());
  if (!scored_.empty()) weights::keys::network.set(stored, scored_);
  return stored;
}

formats::Metadata Model::backbone_metadata() const {
  formats::Metadata stored = spec.metadata();
  stored.insert(origin.begin(), origin.end());
  if (!spec.view.is_whole()) weights::keys::resize.set(stored, spec.view.resize);
  return stored;
}

formats::Tensors Model::backbone_tensors() const {
  formats::Tensors tensors;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role != State::Role::internal && entry.part == State::Part::backbone)
      tensors[entry.name] = entry.tensor;
  }
  return tensors;
}

int64_t Model::parameter_count() const {
  int64_t count = 0;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role == State::Role::parameter) count += c10::multiply_integers(entry.full_shape());
  }
  return count;
}

at::Tensor false_colour(const at::Tensor& views, const image::Reading& reading) {
  if (views.scalar_type() == at::kByte) return views;
  std::vector<at::Tensor> planes;
  for (const int channel : reading.shown()) planes.push_back(views.select(-1, channel));
  return at::stack(planes, -1)
      .mul_(255 / image::Reading::shown_range)
      .add_(127.5)
      .round_()
      .clamp_(0, 255)
      .to(at::kByte);
}

void recognise_projection(const weights::Weights& weights, Model& model) {
  if (projection_keys(weights).empty()) return;
  std::vector<PrototypeHead::Prototypes> sets;
  const auto add = [&](const std::string& name) {
    const int64_t count = weights.extent(name, 2, 0);
    const bool fits = count > 0 && weights.extent(name, 2, 1) == model.spec.options.feature_dim;
    if (fits) sets.push_back({name, count});
    return fits;
  };
  while (add(fmt::format("prototypes.prototypes{}.weight", sets.size()))) {
  }
  if (sets.empty()) add("prototypes.weight");
  model.attach_projection(sets);
}

Model load_model(const weights::Weights& weights, const Overrides& overrides,
                 HeadRecogniser recognise, at::Device device) {
  Spec spec = spec_of(weights, overrides);
  const int64_t channels = weights.extent(family_of(weights).input_weight, 4, 1);
  if ((channels > 0 && channels != spec.reading.channel_count()) ||
      (!spec.reading.is_rgb() && !spec.reading.has_statistics())) {
    throw InputError(
        "{} takes {} channels; describe them with --channels, and as many numbers after "
        "--band-mean and --band-std",
        weights.file.string(), channels);
  }
  Model model(std::move(spec), device, std::nullopt);
  model.file = weights.file;
  model.run_config = weights.config;
  model.working_directory = weights.working_directory;
  model.training_record = weights::keys::training_record.in(weights.metadata).value_or("");
  model.origin = weights::origin_in(weights.metadata);
  recognise(weights, model);
  for (const State::Entry& entry : model.state.entries()) entry.tensor.set_requires_grad(false);
  const weights::LoadReport report = load_weights(weights, model.state);
  if (!report.fresh.empty()) model.head.reset();

  log::info("{}: {}", weights.file.string(), report.summary());
  const formats::Metadata stored = model.spec.metadata();
  std::string shape = stored.at("arch");
  for (const std::string& key : model.spec.options.family->keys)
    shape += fmt::format(", {} {}", key, stored.at(key));
  const bool is_rgb = model.spec.reading.is_rgb();
  const image::View& view = model.spec.view;
  std::string seen = view.is_whole()
                         ? fmt::format("the whole image at {} pixels", view.size)
                         : fmt::format("the center {} of {} pixels", view.size, view.resize);
  if (const std::string own = model.head ? model.head->own_view() : ""; !own.empty())
    seen = fmt::format("the whole image {} (for embeddings, {})", own, seen);
  log::info("{}; on {}{} with mean {} and std {}", shape, seen,
            is_rgb ? "" : " in the bands " + stored.at("channels"),
            stored.at(is_rgb ? "mean" : "band_mean"), stored.at(is_rgb ? "std" : "band_std"));
  return model;
}

}  // namespace swav::model

#include "train/network.h"

#include <c10/util/accumulate.h>

#include "base/log.h"
#include "checkpoint/weights.h"
#include "optim/optimiser.h"

namespace swav::train {
namespace {

model::Scope backbone_scope(const Settings& settings, State& state, at::Device device) {
  const model::Scope scope(state, device, settings.seed);
  return settings.model.freeze_backbone ? scope.frozen() : scope;
}

void drop_classifier(checkpoint::Weights& weights) {
  std::erase_if(weights.tensors, [](const auto& named) {
    return named.first.starts_with("fc.") || named.first.starts_with("class_centres.");
  });
}

// The tensors would fit all the same.
void warn_of_other_settings(const checkpoint::Weights& weights, const config::Resolved& config) {
  for (const std::string key : {"model.stem", "model.norm_groups", "augment.mean", "augment.std"}) {
    const auto theirs = weights.metadata.find(key.substr(key.find('.') + 1));
    const std::string& ours = config.value(key);
    if (theirs == weights.metadata.end() || theirs->second == ours) continue;
    log::warn("{} is {}, but model.init was trained with {}; set it to that, unless you mean to",
              config.mention(key), ours, theirs->second);
  }
}

}  // namespace

Network::Network(const Job& job, const dist::World& world, at::Device device)
    : encoder{{backbone_scope(job.settings, state, device), job.settings.model},
              job.settings.augment.mean,
              job.settings.augment.std} {
  const Settings& settings = job.settings;
  method = settings.method.builder.make({.config = settings.config,
                                         .model = settings.model,
                                         .images = job.images,
                                         .world = world,
                                         .state = state,
                                         .scope = model::Scope(state, device, settings.seed),
                                         .device = device,
                                         .seed = static_cast<uint64_t>(settings.seed),
                                         .features = encoder.backbone.features(),
                                         .batch_size = settings.batch_size,
                                         .steps_per_epoch = job.steps_per_epoch});
  optim::check_prefixes(settings.optim, state, settings.config);
}

void Network::load_init(const Settings& settings, const dist::World& world) const {
  if (const std::optional<fs::path>& file = settings.model.init) {
    const checkpoint::LoadReport report = settings.config.blaming("model.init", [&] {
      checkpoint::Weights weights = checkpoint::read_weights(*file);
      warn_of_other_settings(weights, settings.config);
      if (has_other_classes(weights.metadata)) drop_classifier(weights);
      return checkpoint::load_weights(weights, state, world.all());
    });
    log::info("starting from {}: {}", file->string(), report.summary());
  }
}

bool Network::has_other_classes(const formats::Metadata& metadata) const {
  const auto theirs = metadata.find("classes");
  return theirs != metadata.end() && theirs->second != method->metadata()["classes"];
}

int64_t Network::parameter_count() const {
  int64_t count = 0;
  for (const State::Entry& entry : state.entries()) {
    if (entry.role == State::Role::parameter) count += c10::multiply_integers(entry.whole_shape());
  }
  return count;
}

}  // namespace swav::train

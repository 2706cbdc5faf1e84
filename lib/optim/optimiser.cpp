#include "optim/optimiser.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/ranges.h>

namespace swav::optim {
namespace {

using Name = Options::Name;

std::vector<State::Entry> learned_parameters(const State& state) {
  std::vector<State::Entry> learned = state.entries();
  std::erase_if(learned, [](const State::Entry& entry) { return !entry.tensor.requires_grad(); });
  return learned;
}

std::vector<dist::GradientAverager::Parameter> to_average(
    const std::vector<State::Entry>& learned) {
  std::vector<dist::GradientAverager::Parameter> parameters;
  parameters.reserve(learned.size());
  for (const State::Entry& entry : learned)
    parameters.push_back({entry.tensor, entry.sharding.has_value()});
  return parameters;
}

ops::UpdateRule make_rule(const Options& options) {
  using Kind = ops::UpdateRule::Kind;
  ops::UpdateRule rule{.momentum = options.momentum,
                       .nesterov = options.nesterov,
                       .beta1 = options.betas[0],
                       .beta2 = options.betas[1],
                       .epsilon = options.eps,
                       .max_gradient_norm = options.clip_gradients};
  if (options.name == Name::adam) rule.kind = Kind::adam;
  if (options.name == Name::adamw) rule.kind = Kind::adamw;
  if (options.name == Name::muon) rule.momentum = 0;  // Its directions hold theirs already.
  if (options.larc) rule.larc = {options.larc->trust, options.larc->clip};
  return rule;
}

ops::Optimiser make_update(const Options& options, const std::vector<State::Entry>& learned,
                           State& state) {
  const bool is_adam = options.is_adam();
  std::vector<ops::Parameter> parameters;
  for (const State::Entry& entry : learned) {
    const auto add_moment = [&](std::string_view kind) {
      return state.add({.name = fmt::format("optim.{}.{}", kind, entry.name),
                        .tensor = at::zeros_like(entry.tensor),
                        .sharding = entry.sharding});
    };
    // By shape, since names would miss downsample.1.weight and projection_head.1.weight.
    const bool is_matrix = entry.tensor.dim() > 1;
    parameters.push_back({
        .weight = entry.tensor,
        .gradient = entry.tensor.grad(),
        .first_moment = options.name == Name::muon ? at::zeros_like(entry.tensor)
                                                   : add_moment(is_adam ? "mean" : "momentum"),
        .second_moment = is_adam ? add_moment("square") : at::Tensor(),
        .lr_multiplier =
            options.lr_multiplier(entry.name) * std::pow(options.layer_decay, entry.layers_above),
        .weight_decay = is_matrix || options.decay_norm_and_bias ? options.weight_decay : 0,
        .larc = is_matrix || (options.larc && options.larc->norm_and_bias),
        .sharded = entry.sharding.has_value(),
    });
  }
  const auto counts = learned.front().tensor.options().dtype(at::kLong);
  return {std::move(parameters), make_rule(options),
          is_adam ? state.add({"optim.steps", at::zeros({std::ssize(learned)}, counts)})
                  : at::Tensor()};
}

}  // namespace

void check_prefixes(const Options& options, const State& state, const config::Resolved& config) {
  const std::vector<State::Entry> learned = learned_parameters(state);
  if (options.layer_decay < 1 && std::ranges::none_of(state.entries(), &State::Entry::layers_above))
    config.refuse("optim.layer_decay",
                  "is for transformers; use optim.lr_multipliers in its place");
  for (const auto& multiplier : options.lr_multipliers) {
    const std::string& prefix = multiplier.first;
    if (std::ranges::any_of(
            learned, [&](const State::Entry& entry) { return entry.name.starts_with(prefix); }))
      continue;
    std::set<std::string> parts;
    for (const State::Entry& entry : learned)
      parts.insert(entry.name.substr(0, entry.name.find('.')));
    config.refuse("optim.lr_multipliers",
                  fmt::format("names {}, which starts no learned parameter; they start with {}",
                              prefix, fmt::join(parts, ", ")));
  }
}

Optimiser::Optimiser(const Options& options, State& state, const dist::World& world,
                     const dist::Options& distributed)
    : learned_(learned_parameters(state)),
      ranks_(world.all()),
      gradients_(to_average(learned_), world.gradients(), distributed),
      update_(make_update(options, learned_, state)) {
  if (options.name == Name::muon) muon_.emplace(options, learned_, state);
}

at::Tensor Optimiser::step(ops::Rates rates, const std::function<bool(std::string_view)>& is_frozen,
                           const at::Tensor& loss_scale, const at::Tensor& veto) {
  std::vector<bool> frozen;
  frozen.reserve(learned_.size());
  for (const State::Entry& entry : learned_) frozen.push_back(is_frozen(entry.name));
  if (!muon_) return update_.step(rates, frozen, loss_scale, veto, ranks_);
  muon_->redirect(frozen, loss_scale);
  at::Tensor accepted = update_.step(rates, frozen, loss_scale.new_ones({}), veto, ranks_);
  muon_->finish(accepted);
  return accepted;
}

}  // namespace swav::optim

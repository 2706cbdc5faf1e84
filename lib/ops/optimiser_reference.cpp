

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include "kernels/optimiser/optimiser.h"
#include "ops/optimiser.h"

namespace swav::ops {
namespace {

using kernels::Rule;

// d = gradient · g + decay · w. Each member is a scalar on the device.
struct Update {
  at::Tensor gradient;
  at::Tensor decay;
  at::Tensor safe;
};

Update plan(const Parameter& parameter, const UpdateRule& rule, double rate,
            const at::Tensor& weight_norm, const at::Tensor& gradient_norm) {
  const bool decoupled = rule.kind == UpdateRule::Kind::adamw;
  at::Tensor decay = weight_norm.new_full({}, decoupled ? 0 : parameter.weight_decay);
  at::Tensor ratio = weight_norm.new_ones({});
  if (parameter.larc) {
    at::Tensor trusted =
        weight_norm * rule.larc->trust / (gradient_norm + decay * weight_norm + Rule::larc_epsilon);
    if (rule.larc->clip) trusted = (trusted / rate).clamp_max(1);
    const at::Tensor applies = (weight_norm > 0).logical_and(gradient_norm > 0);
    ratio = at::where(applies, trusted, ratio);
    decay = decay * applies;
  }
  const at::Tensor length = ratio * (gradient_norm + decay * weight_norm);
  const at::Tensor reach = weight_norm + (length + 1 + weight_norm * parameter.weight_decay) * rate;
  return {ratio, ratio * decay, (length < Rule::largest).logical_and(reach < Rule::largest)};
}

// Selecting on the device stands in for a branch, for which the host would have to wait.
void commit(const at::Tensor& accepted, at::Tensor state, const at::Tensor& next) {
  at::where_out(state, accepted, next, state);
}

void sgd(const Parameter& parameter, const UpdateRule& rule, double rate, const at::Tensor& d,
         const at::Tensor& accepted) {
  const at::Tensor momentum = d.add(parameter.first_moment, rule.momentum);
  const at::Tensor update = rule.nesterov ? d.add(momentum, rule.momentum) : momentum;
  commit(accepted, parameter.first_moment, momentum);
  commit(accepted, parameter.weight, parameter.weight - update * rate);
}

void adam(const Active& active, const UpdateRule& rule, double rate, const at::Tensor& d,
          const at::Tensor& accepted) {
  const Parameter& parameter = active.parameter;
  const at::Tensor steps = (active.step_count + 1).to(at::kDouble);
  const auto correction = [&](double beta) {
    return (1 - steps.new_full({}, beta).pow(steps)).to(at::kFloat);
  };
  const at::Tensor mean = parameter.first_moment.lerp(d, 1 - rule.beta1);
  const at::Tensor squares = parameter.second_moment.lerp(d * d, 1 - rule.beta2);
  const at::Tensor update =
      mean / correction(rule.beta1) / ((squares / correction(rule.beta2)).sqrt() + rule.epsilon);
  const double shrink =
      rule.kind == UpdateRule::Kind::adamw ? 1 - rate * parameter.weight_decay : 1;
  commit(accepted, parameter.first_moment, mean);
  commit(accepted, parameter.second_moment, squares);
  commit(accepted, parameter.weight, parameter.weight * shrink - update * rate);
  active.step_count.add_(accepted);
}

}  // namespace

at::Tensor reference_step(std::vector<Active> active, int64_t sharded, const UpdateRule& rule,
                          Rates rates, const at::Tensor& loss_scale, const at::Tensor& veto,
                          const dist::Group& group) {
  std::vector<at::Tensor> gradients;
  std::vector<at::Tensor> sums{veto, veto.new_zeros({})};
  for (Active& each : active) {
    each.parameter.weight_decay *= rates.decay_factor;
    gradients.push_back(each.parameter.gradient / loss_scale);
    sums.push_back(each.parameter.weight.square().sum());
    sums.push_back(gradients.back().square().sum());
  }
  const at::Tensor table = at::stack(sums).view({-1, 2});
  if (sharded > 0 && group.is_connected()) group.sum(table.narrow(0, 0, 1 + sharded));

  const at::Tensor squares = table.slice(0, 1);
  const at::Tensor total_norm = squares.select(1, 1).sum().sqrt();
  const at::Tensor clip =
      rule.max_gradient_norm
          ? (*rule.max_gradient_norm / (total_norm + Rule::clip_epsilon)).clamp_max(1)
          : total_norm.new_ones({});
  const at::Tensor weight_norms = squares.select(1, 0).sqrt();
  const at::Tensor gradient_norms = squares.select(1, 1).sqrt() * clip;

  at::Tensor accepted = table[0][0].isfinite().logical_and(total_norm.isfinite());
  std::vector<Update> directions;
  for (size_t i = 0; i < active.size(); ++i) {
    const Parameter& parameter = active[i].parameter;
    directions.push_back(plan(parameter, rule, rates.lr * parameter.lr_multiplier,
                              weight_norms[static_cast<int64_t>(i)],
                              gradient_norms[static_cast<int64_t>(i)]));
    accepted = accepted.logical_and(directions.back().safe);
  }

  for (size_t i = 0; i < active.size(); ++i) {
    const Parameter& parameter = active[i].parameter;
    const double rate = rates.lr * parameter.lr_multiplier;
    const at::Tensor d = gradients[i]
                             .mul_(directions[i].gradient * clip)
                             .addcmul_(parameter.weight, directions[i].decay);
    if (rule.kind == UpdateRule::Kind::sgd) {
      sgd(parameter, rule, rate, d, accepted);
    } else {
      adam(active[i], rule, rate, d, accepted);
    }
  }
  return accepted;
}

}  // namespace swav::ops

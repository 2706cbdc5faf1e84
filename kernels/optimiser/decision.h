#pragma once

#include <cmath>

#include "kernels/optimiser/optimiser.h"

// The optimiser's second pass, a tensor at a time. Comparisons are written so that NaN fails them.

namespace swav::kernels {

SWAV_PORTABLE float weight_squares(const OptimiserStep& step, int slot) {
  return step.squares[2 + 2 * slot];
}
SWAV_PORTABLE float gradient_squares(const OptimiserStep& step, int slot) {
  return step.squares[3 + 2 * slot];
}

SWAV_PORTABLE bool may_step(const OptimiserStep& step, float all_gradient_squares) {
  return fabsf(step.squares[0]) < INFINITY && all_gradient_squares < INFINITY;
}

// Writes a slot's factors, and returns whether its update is small enough to be safe.
SWAV_PORTABLE bool plan_update(const OptimiserStep& step, int slot, float all_gradient_squares) {
  const Slot& tensor = step.slots[slot];
  const Rule& rule = step.rule;
  const float rate = step.lr * tensor.lr_multiplier;
  const float weight_decay = step.decay_factor * tensor.weight_decay;
  const float clip =
      fminf(1, rule.max_gradient_norm / (sqrtf(all_gradient_squares) + Rule::clip_epsilon));
  const float weight_norm = sqrtf(weight_squares(step, slot));
  const float gradient_norm = clip * sqrtf(gradient_squares(step, slot));

  float decay = rule.decoupled_decay ? 0 : weight_decay;
  float ratio = 1;
  if (tensor.larc && weight_norm > 0 && gradient_norm > 0) {
    ratio = rule.trust * weight_norm / (gradient_norm + decay * weight_norm + Rule::larc_epsilon);
    if (rule.larc_clips) ratio = fminf(ratio / rate, 1);
  } else if (tensor.larc) {
    decay = 0;
  }

  Factors& factors = step.factors[slot];
  factors = {ratio * clip / *step.loss_scale, ratio * decay, 1, rate, 1};
  if (rule.decoupled_decay) factors.shrink = 1 - rate * weight_decay;
  if (rule.adam) {
    // expm1 keeps 1 - beta^steps accurate where beta is close to 1.
    const auto steps = static_cast<float>(*tensor.step_count + 1);
    factors.rate /= -expm1f(steps * log1pf(-rule.one_minus_beta1));
    factors.correction /= sqrtf(-expm1f(steps * log1pf(-rule.one_minus_beta2)));
  }

  const float direction = ratio * (gradient_norm + decay * weight_norm);
  const float reach = weight_norm + rate * (1 + direction + weight_decay * weight_norm);
  return direction < Rule::largest && reach < Rule::largest;
}

}  // namespace swav::kernels

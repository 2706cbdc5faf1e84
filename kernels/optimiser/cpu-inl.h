// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include "kernels/cpu/lanes-inl.h"
#include "kernels/optimiser/decision.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::optimiser {

inline void measure_chunk(const OptimiserStep& step, Chunk chunk, float* squares) {
  const Slot& slot = step.slots[chunk.slot];
  const float* weight = slot.weight + chunk.begin();
  const float* gradient = slot.gradient + chunk.begin();
  const Vector unscale = splat(1 / *step.loss_scale);
  Vector weights = splat(0);
  Vector gradients = splat(0);
  for_lanes(chunk.size(slot), [&](auto lanes) HWY_ATTR {
    const Vector w = lanes.load(weight);
    const Vector g = hn::Mul(lanes.load(gradient), unscale);
    weights = hn::MulAdd(w, w, weights);
    gradients = hn::MulAdd(g, g, gradients);
  });
  squares[0] = hn::ReduceSum(Floats(), weights);
  squares[1] = hn::ReduceSum(Floats(), gradients);
}

inline void measure(Context& context, const OptimiserStep& step) {
  float* partials = context.scratch(2 * step.chunk_count);
  context.parallel(step.chunk_count,
                   [&](int64_t i) { measure_chunk(step, step.chunks[i], partials + 2 * i); });
  step.squares[0] = *step.veto;
  step.squares[1] = 0;
  for (int i = 0; i < step.slot_count; ++i) {
    const Slot& slot = step.slots[i];
    for (int column = 0; column < 2; ++column) {
      double sum = 0;
      for (int64_t chunk = 0; chunk < Chunk::count_for(slot.size); ++chunk) {
        sum += partials[2 * (slot.first_chunk + chunk) + column];
      }
      step.squares[2 * (1 + i) + column] = static_cast<float>(sum);
    }
  }
}

inline void decide(Context& /*context*/, const OptimiserStep& step) {
  float all = 0;
  for (int i = 0; i < step.slot_count; ++i) all += gradient_squares(step, i);
  bool accepted = may_step(step, all);
  for (int i = 0; i < step.slot_count; ++i) accepted = accepted && plan_update(step, i, all);
  *step.accepted = accepted;
  if (!accepted || !step.rule.adam) return;
  for (int i = 0; i < step.slot_count; ++i) ++*step.slots[i].step_count;
}

// `direction(lanes, d)` updates the moments, and returns what the weights move against.
template <typename Direction>
HWY_INLINE void move_weights(const OptimiserStep& step, Chunk chunk, const Direction& direction) {
  const Slot& slot = step.slots[chunk.slot];
  const Factors factors = step.factors[chunk.slot];
  float* weight = slot.weight + chunk.begin();
  const float* gradient = slot.gradient + chunk.begin();
  for_lanes(chunk.size(slot), [&](auto lanes) HWY_ATTR {
    const Vector w = lanes.load(weight);
    const Vector d =
        hn::MulAdd(lanes.load(gradient), splat(factors.gradient), hn::Mul(w, splat(factors.decay)));
    lanes.store(
        hn::NegMulAdd(direction(lanes, d), splat(factors.rate), hn::Mul(w, splat(factors.shrink))),
        weight);
  });
}

inline void sgd(const OptimiserStep& step, Chunk chunk) {
  float* buffer = step.slots[chunk.slot].first_moment + chunk.begin();
  const Vector momentum = splat(step.rule.momentum);
  const bool nesterov = step.rule.nesterov;
  move_weights(step, chunk, [&](auto lanes, Vector d) HWY_ATTR {
    const Vector velocity = hn::MulAdd(lanes.load(buffer), momentum, d);
    lanes.store(velocity, buffer);
    return nesterov ? hn::MulAdd(velocity, momentum, d) : velocity;
  });
}

inline void adam(const OptimiserStep& step, Chunk chunk) {
  float* first = step.slots[chunk.slot].first_moment + chunk.begin();
  float* second = step.slots[chunk.slot].second_moment + chunk.begin();
  const Rule rule = step.rule;
  const Vector correction = splat(step.factors[chunk.slot].correction);
  const auto blend = [](Vector old, Vector fresh, float share)
                         HWY_ATTR { return hn::MulAdd(hn::Sub(fresh, old), splat(share), old); };
  move_weights(step, chunk, [&](auto lanes, Vector d) HWY_ATTR {
    const Vector mean = blend(lanes.load(first), d, rule.one_minus_beta1);
    const Vector square = blend(lanes.load(second), hn::Mul(d, d), rule.one_minus_beta2);
    lanes.store(mean, first);
    lanes.store(square, second);
    return hn::Div(mean, hn::MulAdd(hn::Sqrt(square), correction, splat(rule.epsilon)));
  });
}

inline void update(Context& context, const OptimiserStep& step) {
  if (!*step.accepted) return;
  const auto rule = step.rule.adam ? adam : sgd;
  context.parallel(step.chunk_count, [&](int64_t i) { rule(step, step.chunks[i]); });
}

inline OptimiserBody body() { return {measure, decide, update}; }

}  // namespace swav::kernels::HWY_NAMESPACE::optimiser
HWY_AFTER_NAMESPACE();

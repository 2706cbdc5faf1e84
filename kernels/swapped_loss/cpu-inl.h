// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <array>

#include "kernels/cpu/lanes-inl.h"
#include "kernels/swapped_loss/swapped_loss.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::swapped_loss {

inline void row_loss(const SwappedLoss& job, int64_t row) {
  std::array<const float*, SwappedLoss::max_assigned> codes{};
  int targets = 0;
  for (int i = 0; i < job.assigned; ++i) {
    if (job.assigned_crops[i] == row / job.images) continue;
    codes.at(targets++) = job.codes + (i * job.images + row % job.images) * job.prototypes;
  }
  const auto target = [&](auto lanes) HWY_ATTR {
    Vector sum = splat(0);
    for (int i = 0; i < targets; ++i) sum = hn::Add(sum, lanes.load(codes[i]));
    return sum;
  };

  const float* scores = job.scores + row * job.prototypes;
  float* gradient = job.gradient + row * job.prototypes;
  const Vector scale = splat(job.inverse_temperature);
  Vector masses = splat(0);
  Vector products = splat(0);
  const Exponentials softmax = exponentiate(job.prototypes, gradient, [&](auto lanes) HWY_ATTR {
    const Vector logits = hn::Mul(lanes.load(scores), scale);
    const Vector wanted = target(lanes);
    masses = hn::Add(masses, wanted);
    products = hn::MulAdd(wanted, logits, products);
    return logits;
  });
  const float mass = hn::ReduceSum(Floats(), masses);
  job.losses[row] = job.weight * (mass * (softmax.largest + std::log(softmax.sum)) -
                                  hn::ReduceSum(Floats(), products));

  const Vector share = splat(mass / softmax.sum);
  const Vector factor = splat(job.weight * job.inverse_temperature);
  for_lanes(job.prototypes, [&](auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(hn::MulSub(lanes.load(gradient), share, target(lanes)), factor), gradient);
  });
}

inline void run(Context& context, const SwappedLoss& job) {
  context.parallel(job.crops * job.images, [&](int64_t row) { row_loss(job, row); });
}

inline SwappedLossBody body() { return run; }

}  // namespace swav::kernels::HWY_NAMESPACE::swapped_loss
HWY_AFTER_NAMESPACE();

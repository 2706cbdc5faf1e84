// Every training kernel's CPU body. They are compiled together since Highway's own headers, read
// once for each instruction set, take longer than the kernels.
#include "kernels/bodies.h"

#include "kernels/pixel_loss/pixel_loss.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bodies.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h, which compiles this file once for each instruction set.
#include "kernels/batch_norm/cpu-inl.h"
#include "kernels/max_pool/cpu-inl.h"
#include "kernels/normalise/cpu-inl.h"
#include "kernels/optimiser/cpu-inl.h"
#include "kernels/pixel_loss/cpu-inl.h"
#include "kernels/sinkhorn/cpu-inl.h"
#include "kernels/swapped_loss/cpu-inl.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE {
namespace {

Bodies bodies() {
  return {sinkhorn::body(),   swapped_loss::body(), optimiser::body(),
          batch_norm::body(), pool::body(),         normalise::body()};
}

using pixels::of_batch;

}  // namespace
}  // namespace swav::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace swav::kernels {

HWY_EXPORT(bodies);
HWY_EXPORT(of_batch);

Bodies cpu_bodies() { return HWY_DYNAMIC_DISPATCH(bodies)(); }

void pixel_loss(Context& context, const PixelLoss& job) {
  HWY_DYNAMIC_DISPATCH(of_batch)(context, job);
}

}  // namespace swav::kernels
#endif

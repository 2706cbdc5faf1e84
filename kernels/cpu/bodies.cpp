// Every training kernel's CPU body. They are compiled together since Highway's own headers, read
// once for each instruction set, take longer than the kernels.
#include "kernels/bodies.h"

#include "kernels/max_pool/max_pool.h"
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
  return {sinkhorn::body(), swapped_loss::body(), optimiser::body(), batch_norm::body(),
          normalise::body()};
}

using pixels::of_batch;
using pool::backward;
using pool::forward;

}  // namespace
}  // namespace swav::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace swav::kernels {

HWY_EXPORT(bodies);
HWY_EXPORT(forward);
HWY_EXPORT(backward);
HWY_EXPORT(of_batch);

Bodies cpu_bodies() { return HWY_DYNAMIC_DISPATCH(bodies)(); }

void pixel_loss(Context& context, const PixelLoss& job) {
  HWY_DYNAMIC_DISPATCH(of_batch)(context, job);
}

void max_pool(Context& context, const MaxPool& shape, const void* input, void* output,
              uint8_t* choices) {
  HWY_DYNAMIC_DISPATCH(forward)(context, shape, input, output, choices);
}

void max_pool_gradient(Context& context, const MaxPool& shape, const void* output_gradient,
                       const uint8_t* choices, void* input_gradient) {
  HWY_DYNAMIC_DISPATCH(backward)(context, shape, output_gradient, choices, input_gradient);
}

}  // namespace swav::kernels
#endif

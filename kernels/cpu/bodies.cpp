// Every training kernel's CPU body. They are compiled together since Highway's own headers, read
// once for each instruction set, take longer than the kernels.
#include "kernels/bodies.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bodies.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h, which compiles this file once for each instruction set.
#include "kernels/add_norm/cpu-inl.h"
#include "kernels/attention/cpu-inl.h"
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
  return {sinkhorn::body(),  swapped_loss::body(),
          optimiser::body(), batch_norm::body(),
          pool::body(),      normalise::body(),
          pixels::of_batch,  {add_norm::forward, add_norm::backward},
          choose_convolver,  {attention::forward, attention::backward}};
}

}  // namespace
}  // namespace swav::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace swav::kernels {

HWY_EXPORT(bodies);

Bodies cpu_bodies() { return HWY_DYNAMIC_DISPATCH(bodies)(); }

}  // namespace swav::kernels
#endif

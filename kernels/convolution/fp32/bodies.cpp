// The convolutions that multiply in float32, for AVX2 and for AVX-512.
#include "kernels/convolution/fp32/bodies.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/convolution/fp32/bodies.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h, which compiles this file once for each instruction set.
#include "kernels/cpu/lanes-inl.h"

// Highway gives wider instruction sets lower numbers.
#if HWY_TARGET > HWY_AVX2

namespace swav::kernels::fp32::HWY_NAMESPACE {
namespace {
Convolvers bodies() { return {}; }
}  // namespace
}  // namespace swav::kernels::fp32::HWY_NAMESPACE

#elif HWY_TARGET < HWY_AVX3 && HWY_STATIC_TARGET > HWY_AVX3

// AVX-512's extensions add nothing for float32, so they share the bodies compiled before them.
namespace swav::kernels::fp32::HWY_NAMESPACE {
using N_AVX3::bodies;
}  // namespace swav::kernels::fp32::HWY_NAMESPACE

#else

#include "kernels/convolution/fp32/tile-inl.h"
// Only after the tile, which it uses.
#include "kernels/convolution/fp32/epilogue-inl.h"
// Only after both.
#include "kernels/convolution/fp32/depthwise-inl.h"
#include "kernels/convolution/fp32/direct-inl.h"
#include "kernels/convolution/fp32/pointwise-inl.h"
#include "kernels/convolution/fp32/winograd-inl.h"

namespace swav::kernels::fp32::HWY_NAMESPACE {
namespace {
Convolvers bodies() {
  return {&direct::convolver,
          &winograd::convolver,
          &pointwise::convolver,
          &depthwise::convolver<float>,
          &depthwise::convolver<hwy::bfloat16_t>,
          activate};
}
}  // namespace
}  // namespace swav::kernels::fp32::HWY_NAMESPACE

#endif

#if HWY_ONCE
namespace swav::kernels::fp32 {

HWY_EXPORT(bodies);

Convolvers convolvers() { return HWY_DYNAMIC_DISPATCH(bodies)(); }

}  // namespace swav::kernels::fp32
#endif

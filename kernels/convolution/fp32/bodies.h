#pragma once

#include "kernels/convolution/convolution.h"

namespace swav::kernels::fp32 {

struct Convolvers {
  const Convolver* direct = nullptr;
  const Convolver* winograd = nullptr;  // for 3x3 with stride 1
  const Convolver* pointwise = nullptr;
  const Convolver* depthwise = nullptr;
  const Convolver* depthwise_bf16 = nullptr;
  // In place, on a multiple of 16 values.
  void (*activate)(float* values, int64_t count, Activation activation) = nullptr;
};

// For the widest SIMD that this processor has, or that a test leaves it. All are null below AVX2.
Convolvers convolvers();

}  // namespace swav::kernels::fp32

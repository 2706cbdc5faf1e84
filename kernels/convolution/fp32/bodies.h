#pragma once

#include "kernels/convolution/convolution.h"

namespace swav::kernels::fp32 {

struct Convolvers {
  const Convolver* direct = nullptr;
  const Convolver* winograd = nullptr;  // for 3x3 with stride 1
};

// For the widest SIMD that this processor has, or that a test leaves it. Both are null below AVX2.
Convolvers convolvers();

}  // namespace swav::kernels::fp32

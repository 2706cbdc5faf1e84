#pragma once

#include "kernels/add_norm/add_norm.h"
#include "kernels/attention/attention.h"
#include "kernels/batch_norm/batch_norm.h"
#include "kernels/convolution/convolution.h"
#include "kernels/max_pool/max_pool.h"
#include "kernels/normalise/normalise.h"
#include "kernels/optimiser/optimiser.h"
#include "kernels/pixel_loss/pixel_loss.h"
#include "kernels/sinkhorn/sinkhorn.h"
#include "kernels/swapped_loss/swapped_loss.h"

namespace swav::kernels {

// Every kernel's implementation, or body, for one kind of device.
struct Bodies {
  SinkhornBody sinkhorn;
  SwappedLossBody swapped_loss;
  OptimiserBody optimiser;
  BatchNormBody batch_norm;
  MaxPoolBody max_pool;  // It is chosen and checked as a part of batch norm.
  NormaliseBody normalise;
  PixelLossBody pixel_loss;
  AddNormBody add_norm;
  decltype(&choose_convolver) convolver = nullptr;  // A GPU has cuDNN's.
  AttentionBody attention{};                        // A GPU has LibTorch's flash attention.
};

// For the widest SIMD that this processor has. Link swav::cpu_kernels.
Bodies cpu_bodies();

// They are in libswav-cuda.so.
inline Bodies cuda_bodies() {
  return {cuda_sinkhorn(), cuda_swapped_loss(), cuda_optimiser(),  cuda_batch_norm(),
          cuda_max_pool(), cuda_normalise(),    cuda_pixel_loss(), cuda_add_norm()};
}

}  // namespace swav::kernels

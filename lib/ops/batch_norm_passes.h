#pragma once

#include "kernels/batch_norm/batch_norm.h"
#include "ops/batch_norm.h"

// Batch norm's forward and backward passes with their collectives, once on the kernels and once in
// stock operations. Activations are contiguous [slices, rows, channels] here.

namespace swav::ops {

struct Normalised {
  at::Tensor output;
  at::Tensor statistics;  // See kernels::Statistics.
};

// What the backward pass starts from.
struct Recorded {
  at::Tensor input;
  at::Tensor statistics;
  at::Tensor output;  // Defined only with both a residual and a ReLU.
  bool relu;
  Sharing sharing;
};

struct BatchNormGradients {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor residual;  // Meaningful only if there was one.
};

Normalised fused_forward(const kernels::BatchNormBody& body, const at::Tensor& input,
                         const BatchNorm& layer, const Epilogue& epilogue, const Sharing& sharing);
BatchNormGradients fused_backward(const kernels::BatchNormBody& body, const Recorded& recorded,
                                  const at::Tensor& output_gradient);
// input · scale + shift and the epilogue, with `scale` and `shift` [slices, channels].
at::Tensor fused_affine(const kernels::BatchNormBody& body, const at::Tensor& input,
                        const at::Tensor& scale, const at::Tensor& shift, const Epilogue& epilogue);

Normalised twin_forward(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
                        const Sharing& sharing);
BatchNormGradients twin_backward(const Recorded& recorded, const at::Tensor& output_gradient);

inline kernels::SliceGroups groups_of(const Sharing& sharing) {
  return {.first = sharing.ranks->rank() * sharing.slices,
          .total = sharing.ranks->size() * sharing.slices,
          .per_group = sharing.slices_per_group};
}

// From this rank's [slices, ...] to that of every rank's slices.
inline at::Tensor gather_slices(const Sharing& sharing, const at::Tensor& local) {
  if (!sharing.ranks->is_connected()) return local;
  return sharing.ranks->gather(local).flatten(0, 1).contiguous();
}

}  // namespace swav::ops

#pragma once

#include <array>

#include "ops/backend.h"
#include "ops/batch_norm.h"

// Batch norm's forward and backward passes with their collectives: on the kernels, on the kernels
// together with a pointwise filter, and in stock operations. Activations are contiguous here, with
// their channels last.

namespace swav::ops {

// What one call's passes share.
struct NormPass {
  const kernels::Bodies* bodies = nullptr;  // null for the reference
  Sharing sharing;
  bool relu = false;
  bool pool = false;
  at::Tensor input;
  at::Tensor filter;  // float32 [outputs, inputs, 1, 1], if the input has yet to go through it

  // The forward pass leaves these.
  at::Tensor statistics;  // See kernels::Statistics.
  std::array<at::Tensor, 2> extras;
  bool needs_output = false;
  at::Tensor output;

  // The activations of a call, or their gradients, as the kernels take them.
  kernels::Activations shape_of(const at::Tensor& values) const {
    return {*kernel_type(values.scalar_type()), sharing.slices,
            values.numel() / values.size(-1) / sharing.slices, values.size(-1)};
  }

  kernels::SliceGroups groups() const {
    return {.first = sharing.ranks->rank() * sharing.slices,
            .total = sharing.ranks->size() * sharing.slices,
            .per_group = sharing.slices_per_group};
  }

  // From this rank's [slices, ...] to that of every rank's slices.
  at::Tensor gather(const at::Tensor& local) const {
    if (!sharing.ranks->is_connected()) return local;
    return sharing.ranks->gather(local).flatten(0, 1).contiguous();
  }
};

struct Gradients {
  at::Tensor output;
  at::Tensor branch;  // if it is defined
  at::Tensor weight;  // Both are added to.
  at::Tensor bias;

  // The backward pass leaves these.
  at::Tensor input;
  at::Tensor residual;  // Meaningful only if there was one.
  at::Tensor filter;
};

void fused_forward(NormPass& call, const BatchNorm& layer, const at::Tensor& residual);
void fused_backward(const NormPass& call, Gradients& gradients);

bool suits_gram(const at::Tensor& maps, const Filter& filter);
void gram_forward(NormPass& call, const BatchNorm& layer, const at::Tensor& residual);
void gram_backward(const NormPass& call, Gradients& gradients);

// Without the pool.
void reference_forward(NormPass& call, const BatchNorm& layer, const at::Tensor& residual);
void reference_backward(const NormPass& call, Gradients& gradients);

// The kernels' jobs for activations of `shape`. The first makes room for the call's statistics.
kernels::FinishForward finishing(NormPass& call, const kernels::Activations& shape,
                                 const BatchNorm& layer, const at::Tensor& moments);
kernels::FinishBackward finishing(const NormPass& call, const kernels::Activations& shape,
                                  const Gradients& gradients, const at::Tensor& sums,
                                  const at::Tensor& slopes_and_offsets);

inline at::Tensor new_floats(const at::Tensor& beside, at::IntArrayRef sizes) {
  return beside.new_empty(sizes, at::kFloat);
}

}  // namespace swav::ops

#include "ops/batch_norm/passes.h"

namespace swav::ops {
namespace {

uint8_t* bytes_or_null(const at::Tensor& tensor) { return static_cast<uint8_t*>(memory(tensor)); }

// With a pool, the extras are its choices and the chosen inputs. Otherwise the first is any mask.
kernels::MaxPool pool_of(const NormPass& call) {
  return {.shape = call.shape_of(call.input),
          .height = call.input.size(1),
          .width = call.input.size(2),
          .input = memory(call.input),
          .choices = bytes_or_null(call.extras[0]),
          .scale = floats(call.statistics)};
}

const at::Tensor& normalised_by(const NormPass& call) {
  return call.pool ? call.extras[1] : call.input;
}

}  // namespace

kernels::FinishForward finishing(NormPass& call, const kernels::Activations& shape,
                                 const BatchNorm& layer, const at::Tensor& moments) {
  call.statistics = new_floats(moments, {kernels::Statistics::rows, shape.slices, shape.channels});
  return {.shape = shape,
          .groups = call.groups(),
          .moments = floats(moments),
          .weight = floats(layer.weight),
          .bias = floats(layer.bias),
          .running_mean = floats(layer.running_mean),
          .running_var = floats(layer.running_var),
          .batches = static_cast<int64_t*>(memory(layer.batches)),
          .statistics = floats(call.statistics),
          .momentum = static_cast<float>(layer.momentum),
          .epsilon = static_cast<float>(layer.epsilon)};
}

kernels::FinishBackward finishing(const NormPass& call, const kernels::Activations& shape,
                                  const Gradients& gradients, const at::Tensor& sums,
                                  const at::Tensor& slopes_and_offsets) {
  return {.shape = shape,
          .groups = call.groups(),
          .sums = floats(sums),
          .statistics = floats(call.statistics),
          .weight_gradient = floats(gradients.weight),
          .bias_gradient = floats(gradients.bias),
          .slopes = floats(slopes_and_offsets),
          .offsets = floats(slopes_and_offsets) + shape.slices * shape.channels};
}

void fused_forward(NormPass& call, const BatchNorm& layer, const at::Tensor& residual) {
  const kernels::BatchNormBody& body = call.bodies->batch_norm;
  const at::Tensor& input = call.input;
  Launch launch(input.device());
  const kernels::Activations shape = call.shape_of(input);
  const at::Tensor local =
      new_floats(input, {shape.slices, kernels::Moments::rows, shape.channels});
  kernels::FinishForward finish = finishing(call, shape, layer, local);
  const bool is_alone = !call.sharing.ranks->is_connected();
  body.moments(launch, shape, memory(input), floats(local), is_alone ? &finish : nullptr);
  if (!is_alone) {
    const at::Tensor moments = call.gather(local);
    finish.moments = floats(moments);
    body.finish_forward(launch, finish);
  }

  if (call.pool) {
    const at::Tensor chosen = input.new_empty({input.size(0), kernels::pooled(input.size(1)),
                                               kernels::pooled(input.size(2)), shape.channels});
    call.extras = {chosen.new_empty(chosen.sizes(), at::kByte), chosen};
    call.bodies->max_pool.forward(launch, pool_of(call), memory(chosen));
  }
  const at::Tensor& x = normalised_by(call);
  call.output = x.new_empty(x.sizes());
  kernels::Affine affine{.shape = call.shape_of(x),
                         .input = memory(x),
                         .residual = memory(residual),
                         .output = memory(call.output),
                         .scale = finish.statistics,
                         .shift = finish.statistics + shape.slices * shape.channels,
                         .relu = call.relu};
  if (call.relu && residual.defined()) {
    const int64_t bytes = body.mask_bytes(affine);
    call.needs_output = bytes == 0;
    if (bytes > 0) call.extras[0] = x.new_empty({bytes}, at::kByte);
    affine.mask = bytes_or_null(call.extras[0]);
  }
  body.affine(launch, affine);
}

void fused_backward(const NormPass& call, Gradients& gradients) {
  const kernels::BatchNormBody& body = call.bodies->batch_norm;
  const at::Tensor& x = normalised_by(call);
  Launch launch(x.device());
  const kernels::Activations shape = call.shape_of(x);
  const bool stores = call.needs_output || call.extras[0].defined() || gradients.branch.defined();
  gradients.residual = stores ? x.new_empty(x.sizes()) : gradients.output;
  const at::Tensor local = new_floats(x, {shape.slices, 2, shape.channels});
  const at::Tensor line = new_floats(x, {2, shape.slices, shape.channels});
  kernels::FinishBackward finish = finishing(call, shape, gradients, local, line);
  const bool is_alone = !call.sharing.ranks->is_connected();
  body.gradient_sums(launch,
                     {.shape = shape,
                      .input = memory(x),
                      .output_gradient = memory(gradients.output),
                      .branch_gradient = memory(gradients.branch),
                      .statistics = finish.statistics,
                      .relu = call.relu,
                      .output = memory(call.output),
                      .mask = call.pool ? nullptr : bytes_or_null(call.extras[0]),
                      .masked_gradient = stores ? memory(gradients.residual) : nullptr},
                     floats(local), is_alone ? &finish : nullptr);
  if (!is_alone) {
    const at::Tensor sums = call.gather(local);
    finish.sums = floats(sums);
    body.finish_backward(launch, finish);
  }

  gradients.input = x.new_empty(call.input.sizes());
  if (call.pool) {
    call.bodies->max_pool.backward(launch, pool_of(call), memory(gradients.residual), finish.slopes,
                                   finish.offsets, memory(gradients.input));
    return;
  }
  body.input_gradient(launch,
                      {.shape = shape,
                       .input = memory(x),
                       .output_gradient = memory(gradients.residual),
                       .statistics = finish.statistics,
                       .relu = call.relu && !stores},
                      finish.slopes, finish.offsets, memory(gradients.input));
}

}  // namespace swav::ops

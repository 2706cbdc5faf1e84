// A pointwise filter W and the batch norm after it are one affine map. With the mean μ and the
// covariance C of its input x, the filter's output y has the mean Wμ and the variances diag(W C
// Wᵀ). So the statistics come from x's Gram matrix, and y, which is wider, is never stored.

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>

#include "ops/batch_norm/passes.h"

namespace swav::ops {
namespace {

// Below these, the Gram matrix and its products with W cost more than they save.
constexpr int64_t min_widening = 4;
constexpr int64_t min_pixels_per_input = 8;

at::Tensor as_maps(const at::Tensor& values) {
  return values.defined() ? values.movedim(-1, 1) : values;
}

at::Tensor pointwise(const at::Tensor& matrix, const at::Tensor& maps,
                     const Filter::Epilogue& epilogue) {
  return Filter(matrix.contiguous().unsqueeze(2).unsqueeze(3)).convolve(maps, epilogue);
}

// Rounded as the kernels round it.
at::Tensor matrix_of(const NormPass& call) {
  return call.filter.flatten(1).to(call.input.scalar_type()).to(at::kFloat);
}

}  // namespace

bool suits_gram(const at::Tensor& maps, const Filter& filter) {
  if (!filter.is_pointwise() || !filter.has_epilogue(maps)) return false;
  const int64_t inputs = maps.size(1);
  return inputs % kernels::channel_multiple == 0 &&
         filter.weight().size(0) % kernels::channel_multiple == 0 &&
         filter.weight().size(0) >= min_widening * inputs &&
         maps.numel() / inputs >= min_pixels_per_input * inputs;
}

// The extras are μ and W C.
void gram_forward(NormPass& call, const BatchNorm& layer, const at::Tensor& residual) {
  using kernels::Moments;
  const kernels::BatchNormBody& body = call.bodies->batch_norm;
  Launch launch(at::kCPU);
  kernels::Activations shape = call.shape_of(call.input);
  const at::Tensor x = as_maps(call.input);
  const at::Tensor of_input = new_floats(x, {Moments::rows, shape.channels});
  body.moments(launch, shape, memory(x), floats(of_input), nullptr);
  const at::Tensor mean = of_input[Moments::pivot] + of_input[Moments::sum] / shape.rows;
  const at::Tensor covariance = outer_products(x, x).div(shape.rows).addr_(mean, mean, 1, -1);
  const at::Tensor w = matrix_of(call);
  const at::Tensor spread = w.mm(covariance);
  call.extras = {mean, spread};

  shape.channels = w.size(0);
  const at::Tensor local = w.new_zeros({Moments::rows, shape.channels});
  local[Moments::sum_of_squares] = (spread * w).sum(1) * shape.rows;
  local[Moments::pivot] = w.mv(mean);
  local[Moments::count] = shape.rows;
  const at::Tensor moments = call.gather(local.unsqueeze(0));
  body.finish_forward(launch, finishing(call, shape, layer, moments));
  call.output = pointwise(w, x,
                          {call.statistics[kernels::Statistics::scale],
                           call.statistics[kernels::Statistics::shift], as_maps(residual),
                           call.relu ? Activation::relu : Activation::none})
                    .movedim(1, -1);
  call.needs_output = call.relu;
}

// The gradient of y would be g · scale + y · slope + offset, and both results are linear in it.
void gram_backward(const NormPass& call, Gradients& gradients) {
  const kernels::BatchNormBody& body = call.bodies->batch_norm;
  Launch launch(at::kCPU);
  const kernels::Activations shape = call.shape_of(gradients.output);
  const bool stores = call.relu || gradients.branch.defined();
  gradients.residual =
      stores ? gradients.output.new_empty(gradients.output.sizes()) : gradients.output;
  // Only g and its sum come from here, so anything that is read already may stand for y.
  const at::Tensor local = new_floats(call.input, {2, shape.channels});
  body.gradient_sums(launch,
                     {.shape = shape,
                      .input = memory(gradients.output),
                      .output_gradient = memory(gradients.output),
                      .branch_gradient = memory(gradients.branch),
                      .statistics = floats(call.statistics),
                      .relu = call.relu,
                      .output = memory(call.output),
                      .masked_gradient = stores ? memory(gradients.residual) : nullptr},
                     floats(local), nullptr);

  const at::Tensor x = as_maps(call.input);
  const at::Tensor g = as_maps(gradients.residual);
  const at::Tensor w = matrix_of(call);
  const at::Tensor statistics = call.statistics.squeeze(1);
  const at::Tensor products = outer_products(g, x);
  local[1] = (products * w).sum(1) - statistics[kernels::Statistics::mean] * local[0];
  const at::Tensor sums = call.gather(local.unsqueeze(0));
  const at::Tensor line = new_floats(x, {2, shape.channels});
  body.finish_backward(launch, finishing(call, shape, gradients, sums, line));

  const auto& [mean, spread] = call.extras;
  const at::Tensor scale = statistics[kernels::Statistics::scale].unsqueeze(1);
  const at::Tensor slope = line[0].unsqueeze(1);
  gradients.filter = (products * scale)
                         .addcmul_(spread, slope, shape.rows)
                         .addr_(line[1].addcmul(line[0], w.mv(mean)), mean, 1, shape.rows)
                         .view_as(call.filter);
  const at::Tensor ones = at::ones_like(mean);
  const at::Tensor through_slope = pointwise(w.t().mm(w * slope), x, {});
  gradients.input =
      pointwise((w * scale).t(), g, {ones, w.t().mv(line[1]), through_slope}).movedim(1, -1);
}

}  // namespace swav::ops

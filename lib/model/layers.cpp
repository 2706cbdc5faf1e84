#include "model/layers.h"

#include <cmath>
#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones_like.h>

#include "ops/max_pool.h"

namespace swav::model {

// He's initialisation by fan-out, as in torchvision.
Convolution::Convolution(const Scope& scope, int64_t inputs, int64_t outputs, int64_t kernel,
                         int64_t stride, int64_t dilation)
    : weight_(scope.of(State::Kind::hidden)
                  .parameter("weight", {outputs, inputs, kernel, kernel},
                             Init::normal(std::sqrt(2.0 / (outputs * kernel * kernel))))),
      stride_(stride),
      dilation_(dilation) {}

Graph::Value Convolution::describe(Graph& graph, const Graph::Value& x) const {
  return graph(
      "conv2d", {x, graph.tensor(weight_)},
      {{"stride", stride_}, {"padding", weight_.size(2) / 2 * dilation_}, {"dilation", dilation_}});
}

HeadConvolution::HeadConvolution(const Scope& scope, const Shape& shape, Init weight)
    : shape_(shape),
      weight_(scope.parameter("weight", {shape.outputs, shape.inputs, shape.kernel, shape.kernel},
                              weight)) {
  if (shape.has_bias) bias_ = scope.parameter("bias", {shape.outputs}, Init::constant(0));
}

HeadConvolution::HeadConvolution(const Scope& scope, const Shape& shape)
    : HeadConvolution(
          scope, shape,
          Init::uniform(std::sqrt(6.0 / (shape.inputs + shape.outputs)) / shape.kernel)) {}

std::vector<at::Tensor> HeadConvolution::side_by_side(
    const std::vector<const HeadConvolution*>& layers, const at::Tensor& x) {
  const Shape& shape = layers.front()->shape_;
  std::vector<at::Tensor> weights;
  std::vector<int64_t> widths;
  for (const HeadConvolution* layer : layers) {
    weights.push_back(layer->weight_);
    widths.push_back(layer->shape_.outputs);
  }
  // The fast kernels take channels in sixteens.
  widths.push_back(-std::reduce(widths.begin(), widths.end()) & 15);
  if (widths.back() > 0)
    weights.push_back(
        weights[0].new_zeros({widths.back(), shape.inputs, shape.kernel, shape.kernel}));
  const at::Tensor joined = weights.size() == 1
                                ? weights[0]
                                : at::cat(weights).contiguous(at::MemoryFormat::ChannelsLast);
  at::Tensor all = ops::Filter(joined, shape.stride, shape.dilation).convolve(x);
  if (const int64_t edge = shape.kernel / 2; !shape.is_padded)
    all = all.slice(2, edge, -edge).slice(3, edge, -edge);
  // In the tensor's own order, which gives a channels-last gradient.
  std::vector<at::Tensor> outputs = all.permute({0, 2, 3, 1}).split_with_sizes(widths, 3);
  outputs.pop_back();
  for (size_t i = 0; i < layers.size(); ++i) {
    if (shape.has_bias) outputs[i] = outputs[i].add(layers[i]->bias_.to(x.scalar_type()));
    outputs[i] = outputs[i].permute({0, 3, 1, 2});
  }
  return outputs;
}

Graph::Value HeadConvolution::describe(Graph& graph, const Graph::Value& x) const {
  std::vector inputs = {x, graph.tensor(weight_)};
  if (shape_.has_bias) inputs.push_back(graph.tensor(bias_));
  return graph("conv2d", inputs,
               {{"stride", shape_.stride},
                {"padding", shape_.is_padded ? shape_.kernel / 2 * shape_.dilation : 0},
                {"dilation", shape_.dilation}});
}

Linear::Linear(const Scope& scope, int64_t inputs, int64_t outputs)
    : Linear(scope, inputs, outputs, Init::uniform(1 / std::sqrt(inputs)),
             Init::uniform(1 / std::sqrt(inputs))) {}

Linear::Linear(const Scope& scope, int64_t inputs, int64_t outputs, Init weight, Init bias)
    : weight_(scope.of(State::Kind::hidden).parameter("weight", {outputs, inputs}, weight)),
      bias_(scope.parameter("bias", {outputs}, bias)) {}

at::Tensor Linear::operator()(const at::Tensor& x, Pass& pass) const {
  return at::linear(x.to(pass.type), weight_.to(pass.type), bias_.to(pass.type));
}

at::Tensor Linear::operator()(const at::Tensor& x, Pass& pass, const Epilogue& epilogue) const {
  const auto& [gamma, residual, gelu] = epilogue;
  const auto as_maps = [](const at::Tensor& tokens) {
    return tokens.defined() ? tokens.unsqueeze(1).movedim(-1, 1) : tokens;
  };
  if (x.is_cpu() && pass.type == at::kFloat &&
      !ops::wants_gradient({x, weight_, bias_, gamma, residual}) &&
      pass.filter(weight_).has_kernel(as_maps(x))) {
    ops::Filter::Epilogue fused = pass.epilogue(weight_, [&]() -> ops::Filter::Epilogue {
      if (!epilogue.gamma.defined()) return {at::ones_like(bias_), bias_};
      return {epilogue.gamma, bias_.mul(epilogue.gamma)};
    });
    fused.residual = as_maps(residual);
    if (gelu) fused.activation = ops::Activation::gelu;
    return pass.filter(weight_).convolve(as_maps(x), fused).movedim(1, -1).squeeze(1);
  }
  at::Tensor y = (*this)(x, pass);
  if (residual.defined())
    y = gamma.defined() ? residual.addcmul(y.to(at::kFloat), gamma) : residual.add(y);
  return gelu ? at::gelu(y) : y;
}

ops::Tokens Linear::add_norm(const at::Tensor& x, Pass& pass, const Epilogue& epilogue,
                             const ops::LayerNorm& norm) const {
  if (ops::fuses_add_norm(epilogue.residual)) {
    const at::Tensor products = at::linear(x.to(pass.type), weight_.to(pass.type));
    return ops::add_norm(epilogue.residual, {products, bias_, epilogue.gamma}, norm);
  }
  const at::Tensor sum = (*this)(x, pass, epilogue);
  return {sum, norm(sum)};
}

Graph::Value Linear::describe(Graph& graph, const Graph::Value& x) const {
  return graph("linear", {x, graph.tensor(weight_), graph.tensor(bias_)});
}

Norm::Norm(const Scope& scope, int64_t channels, NormKind kind, int64_t groups)
    : kind_(kind == NormKind::batch && scope.is_frozen() ? NormKind::frozen : kind),
      groups_(groups) {
  const Scope own = kind == NormKind::frozen ? scope.frozen() : scope;
  tensors_.weight = own.parameter("weight", {channels}, Init::constant(1));
  tensors_.bias = own.parameter("bias", {channels}, Init::constant(0));
  if (kind == NormKind::group) return;
  tensors_.running_mean = own.statistic("running_mean", {channels}, 0.0);
  tensors_.running_var = own.statistic("running_var", {channels}, 1.0);
  tensors_.batches = own.statistic("num_batches_tracked", {}, 0);
}

at::Tensor Norm::operator()(const at::Tensor& x, const Pass& pass,
                            const ops::Epilogue& epilogue) const {
  if (kind_ == NormKind::group) {
    // In float32, as under autocast: CUDA's kernel does not mix types.
    at::Tensor y = at::group_norm(x.to(at::kFloat), groups_, tensors_.weight, tensors_.bias)
                       .to(x.scalar_type(), false, false, at::MemoryFormat::ChannelsLast);
    if (epilogue.residual.defined()) y = y.add(epilogue.residual);
    if (epilogue.relu) y = y.relu();
    return epilogue.pool ? ops::max_pool(y) : y;
  }
  if (!uses_batch(pass)) return ops::batch_norm_inference(x, tensors_, epilogue);
  return ops::batch_norm(x, tensors_in(pass), epilogue, pass.sharing);
}

at::Tensor Norm::operator()(const at::Tensor& x, ops::Filter& filter, Pass& pass,
                            const ops::Epilogue& epilogue) const {
  if (uses_batch(pass)) return ops::batch_norm(x, filter, tensors_in(pass), epilogue, pass.sharing);
  if (kind_ == NormKind::group || !filter.has_kernel(x) ||
      ops::wants_gradient({x, filter.weight(), tensors_.weight, tensors_.bias, epilogue.residual}))
    return (*this)(filter.convolve(x), pass, epilogue);
  const auto& folded = pass.epilogue(tensors_.weight, [&] { return ops::fold(tensors_); });
  const at::Tensor y = filter.convolve(x, epilogue.after(folded));
  return epilogue.pool ? ops::max_pool(y) : y;
}

ops::BatchNorm Norm::tensors_in(const Pass& pass) const {
  return pass.mode == Mode::train ? tensors_ : ops::BatchNorm{tensors_.weight, tensors_.bias};
}

Graph::Value Norm::describe(Graph& graph, const Graph::Value& x, bool is_of_maps) const {
  std::vector inputs = {x, graph.tensor(tensors_.weight), graph.tensor(tensors_.bias)};
  if (kind_ == NormKind::group) return graph("group_norm", inputs, {{"groups", groups_}});
  inputs.push_back(graph.tensor(tensors_.running_mean));
  inputs.push_back(graph.tensor(tensors_.running_var));
  return graph(is_of_maps ? "batch_norm2d" : "batch_norm1d", inputs);
}

}  // namespace swav::model

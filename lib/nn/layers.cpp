#include "nn/layers.h"

#include <cmath>
#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones_like.h>

#include "ops/max_pool.h"

namespace swav::nn {
namespace {

// He's initialisation by fan-out.
Convolution before_a_norm(const Scope& scope, Convolution::Shape shape) {
  shape.has_bias = false;
  return {
      scope.of(State::Kind::hidden), shape,
      Init::normal(std::sqrt(2.0 * shape.groups / (shape.outputs * shape.kernel * shape.kernel)))};
}

ops::Epilogue fused(const Epilogue& epilogue) {
  return {epilogue.residual.tensor(), epilogue.relu, epilogue.pool};
}

Value activated(const Value& x, const Epilogue& epilogue) {
  return epilogue.activation ? epilogue.activation(x) : x;
}

// The same in a convolution's epilogue, or `none` if that lacks it.
ops::Activation fused(Activation activation) {
  if (activation == gelu) return ops::Activation::gelu;
  if (activation == tanh_gelu) return ops::Activation::tanh_gelu;
  if (activation == silu) return ops::Activation::silu;
  return activation == hard_swish ? ops::Activation::hard_swish : ops::Activation::none;
}

}  // namespace

at::Tensor tokens_as_maps(const at::Tensor& tokens) {
  return tokens.defined() ? tokens.unsqueeze(1).movedim(-1, 1) : tokens;
}

at::Tensor maps_as_tokens(const at::Tensor& maps) { return maps.movedim(1, -1).squeeze(1); }

Convolution::Convolution(const Scope& scope, const Shape& layout, Init weight)
    : shape(layout),
      weight_(scope.parameter(
          "weight", {shape.outputs, shape.inputs / shape.groups, shape.kernel, shape.kernel},
          weight)) {
  if (shape.has_bias) bias_ = scope.parameter("bias", {shape.outputs}, Init::constant(0));
}

Convolution::Convolution(const Scope& scope, const Shape& layout)
    : Convolution(
          scope, layout,
          Init::uniform(std::sqrt(6.0 / (layout.inputs + layout.outputs)) / layout.kernel)) {}

Value Convolution::of_rows(const Value& x) const {
  if (x.is_traced()) return reshape(stock(reshape(x, {0, -1, 1, 1})), {0, -1});
  return at::linear(x.tensor(), weight_.flatten(1), bias_);
}

Value Convolution::stock(Value x) const {
  const int64_t padding =
      shape.is_padded && !shape.is_lopsided() ? shape.kernel / 2 * shape.dilation : 0;
  if (shape.is_lopsided()) x = pad_same(x, shape.kernel);
  if (x.is_traced()) {
    return Value::record("conv2d", {x, weight_, bias_},
                         {{"stride", shape.stride},
                          {"padding", padding},
                          {"dilation", shape.dilation},
                          {"groups", shape.groups}});
  }
  const at::ScalarType type = x.tensor().scalar_type();
  return at::conv2d(x.tensor(), weight_.to(type), shape.has_bias ? bias_.to(type) : bias_,
                    shape.stride, padding, shape.dilation, shape.groups);
}

std::vector<Value> Convolution::side_by_side(const std::vector<const Convolution*>& layers,
                                             const Value& x) {
  const Shape& shape = layers.front()->shape;
  std::vector<Value> outputs;
  outputs.reserve(layers.size());
  if (x.is_traced() || shape.needs_stock()) {
    for (const Convolution* layer : layers) outputs.push_back(layer->stock(x));
    return outputs;
  }
  if (shape.is_depthwise()) {
    for (const Convolution* layer : layers) {
      const at::Tensor y =
          ops::Filter(layer->weight_, shape.stride, shape.dilation).convolve(x.tensor());
      outputs.emplace_back(shape.has_bias ? y.add(layer->bias_.to(y.scalar_type()).view({-1, 1, 1}))
                                          : y);
    }
    return outputs;
  }
  std::vector<at::Tensor> weights;
  std::vector<int64_t> widths;
  for (const Convolution* layer : layers) {
    weights.push_back(layer->weight_);
    widths.push_back(layer->shape.outputs);
  }
  // The fast kernels take channels in sixteens.
  widths.push_back(-std::reduce(widths.begin(), widths.end()) & 15);
  if (widths.back() > 0)
    weights.push_back(
        weights[0].new_zeros({widths.back(), shape.inputs, shape.kernel, shape.kernel}));
  const at::Tensor joined = weights.size() == 1
                                ? weights[0]
                                : at::cat(weights).contiguous(at::MemoryFormat::ChannelsLast);
  at::Tensor all = ops::Filter(joined, shape.stride, shape.dilation).convolve(x.tensor());
  if (const int64_t edge = shape.kernel / 2; !shape.is_padded)
    all = all.slice(2, edge, -edge).slice(3, edge, -edge);
  // In the tensor's own order, which gives a channels-last gradient.
  std::vector<at::Tensor> parts = all.permute({0, 2, 3, 1}).split_with_sizes(widths, 3);
  for (size_t i = 0; i < layers.size(); ++i) {
    if (shape.has_bias) parts[i] = parts[i].add(layers[i]->bias_.to(x.tensor().scalar_type()));
    outputs.emplace_back(parts[i].permute({0, 3, 1, 2}));
  }
  return outputs;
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

Norm Norm::of_rows(const Scope& scope, int64_t channels) {
  Norm norm(scope, channels);
  norm.is_of_rows_ = true;
  return norm;
}

// GroupNorm, or any traced norm.
Value Norm::unfused(const Value& x) const {
  const ops::BatchNorm& own = tensors_;
  if (kind_ != NormKind::group) {
    return Value::record(is_of_rows_ ? "batch_norm1d" : "batch_norm2d",
                         {x, own.weight, own.bias, own.running_mean, own.running_var},
                         {{"eps", own.epsilon}});
  }
  if (x.is_traced())
    return Value::record("group_norm", {x, own.weight, own.bias}, {{"groups", groups_}});
  // In float32, as under autocast: CUDA's kernel does not mix types.
  return at::group_norm(x.tensor().to(at::kFloat), groups_, own.weight, own.bias)
      .to(x.tensor().scalar_type(), false, false, at::MemoryFormat::ChannelsLast);
}

Value Norm::operator()(const Value& x, const Pass& pass, const Epilogue& epilogue) const {
  if (x.is_traced() || kind_ == NormKind::group) {
    Value y = unfused(x);
    if (epilogue.residual.defined()) y = y + epilogue.residual;
    if (epilogue.relu) y = relu(y);
    return activated(epilogue.pool ? max_pool(y) : y, epilogue);
  }
  if (!uses_batch(pass))
    return activated(ops::batch_norm_inference(x.tensor(), tensors_, fused(epilogue)), epilogue);
  return activated(ops::batch_norm(x.tensor(), tensors_in(pass), fused(epilogue), pass.sharing),
                   epilogue);
}

at::Tensor Norm::operator()(const at::Tensor& x, ops::Filter& filter, Pass& pass,
                            const Epilogue& epilogue) const {
  const ops::Epilogue rest = fused(epilogue);
  if (uses_batch(pass))
    return activated(ops::batch_norm(x, filter, tensors_in(pass), rest, pass.sharing), epilogue)
        .tensor();
  if (kind_ == NormKind::group || !filter.has_epilogue(x) ||
      ops::wants_gradient({x, filter.weight(), tensors_.weight, tensors_.bias, rest.residual}))
    return (*this)(filter.convolve(x), pass, epilogue).tensor();
  const auto& folded = pass.epilogue(tensors_.weight, [&] { return ops::fold(tensors_); });
  ops::Filter::Epilogue in_kernel = rest.after(folded);
  if (!rest.relu && !rest.pool && !rest.residual.defined() &&
      fused(epilogue.activation) != ops::Activation::none) {
    in_kernel.activation = fused(epilogue.activation);
    return filter.convolve(x, in_kernel);
  }
  const at::Tensor y = filter.convolve(x, in_kernel);
  return activated(rest.pool ? ops::max_pool(y) : y, epilogue).tensor();
}

ops::BatchNorm Norm::tensors_in(const Pass& pass) const {
  if (pass.mode == Mode::train) return tensors_;
  return {.weight = tensors_.weight, .bias = tensors_.bias, .epsilon = tensors_.epsilon};
}

ConvNorm::ConvNorm(const Scope& convolution_scope, Convolution::Shape shape,
                   const Scope& norm_scope, NormKind kind, int64_t norm_groups)
    : convolution(before_a_norm(convolution_scope, shape)),
      norm(norm_scope, shape.outputs, kind, norm_groups) {}

Value ConvNorm::operator()(const Value& x, Pass& pass, const Epilogue& epilogue) const {
  if (x.is_traced() || convolution.shape.needs_stock()) return norm(convolution(x), pass, epilogue);
  return norm(x.tensor(), convolution.filter(pass), pass, epilogue);
}

LayerNorm::LayerNorm(const Scope& scope, int64_t width, double epsilon)
    : tensors{scope.parameter("weight", {width}, Init::constant(1)),
              scope.parameter("bias", {width}, Init::constant(0)), epsilon} {}

Value LayerNorm::operator()(const Value& x) const {
  if (!x.is_traced()) return tensors(x.tensor());
  return Value::record("layer_norm", {x, tensors.weight, tensors.bias}, {{"eps", tensors.epsilon}});
}

Linear::Linear(const Scope& scope, int64_t inputs, int64_t outputs)
    : Linear(scope, inputs, outputs, Init::uniform(1 / std::sqrt(inputs)),
             Init::uniform(1 / std::sqrt(inputs))) {}

Linear::Linear(const Scope& scope, int64_t inputs, int64_t outputs, Init weight, Init bias)
    : weight_(scope.of(State::Kind::hidden).parameter("weight", {outputs, inputs}, weight)),
      bias_(scope.parameter("bias", {outputs}, bias)) {}

Value Linear::operator()(const Value& x, const Pass& pass) const {
  return linear(x.to(pass.type), weight_.to(pass.type), bias_.to(pass.type));
}

// In float32, MKL is as fast as the convolution unless the packed weight is used again.
at::Tensor Linear::products(const at::Tensor& tokens, Pass& pass) const {
  const at::Tensor x = tokens.to(pass.type);
  if (x.is_cpu()) {
    ops::Filter& filter = pass.filter(weight_);
    const at::Tensor maps = tokens_as_maps(x);
    if (!ops::wants_gradient({x, weight_}) && filter.has_epilogue(maps))
      return maps_as_tokens(filter.convolve(maps, {}));
    if (pass.type != at::kFloat && filter.has_kernel(maps))
      return maps_as_tokens(filter.convolve(maps));
  }
  return at::linear(x, weight_.to(pass.type));
}

Value Linear::operator()(const Value& input, Pass& pass, const Epilogue& epilogue) const {
  const auto& [gamma, residual, activation, scales] = epilogue;
  const Value x = input.to(pass.type);
  if (!x.is_traced() && !scales.defined() && x.tensor().is_cpu() &&
      (pass.type == at::kFloat || !residual.defined()) &&
      !ops::wants_gradient({x.tensor(), weight_, bias_, gamma, residual.tensor()}) &&
      pass.filter(weight_).has_epilogue(tokens_as_maps(x.tensor()))) {
    ops::Filter::Epilogue rest = pass.epilogue(weight_, [&]() -> ops::Filter::Epilogue {
      if (!epilogue.gamma.defined()) return {at::ones_like(bias_), bias_};
      return {epilogue.gamma, bias_.mul(epilogue.gamma)};
    });
    rest.residual = tokens_as_maps(residual.tensor());
    rest.activation = fused(activation);
    const Value y = maps_as_tokens(pass.filter(weight_).convolve(tokens_as_maps(x.tensor()), rest));
    return activation && rest.activation == ops::Activation::none ? activation(y) : y;
  }
  Value y = (*this)(x, pass);
  if (scales.defined()) y = y * scales;
  if (gamma.defined()) {
    y = x.is_traced() ? residual + y * gamma
                      : residual.tensor().addcmul(y.tensor().to(at::kFloat), gamma);
  } else if (residual.defined()) {
    y = residual + y;
  }
  return activation ? activation(y) : y;
}

Tokens Linear::add_norm(const Value& x, Pass& pass, const Epilogue& epilogue,
                        const LayerNorm& norm) const {
  if (x.is_traced() || epilogue.scales.defined() ||
      !ops::fuses_add_norm(epilogue.residual.tensor())) {
    const Value sum = (*this)(x, pass, epilogue);
    return {sum, norm(sum)};
  }
  const ops::Tokens both =
      ops::add_norm(epilogue.residual.tensor(), {products(x.tensor(), pass), bias_, epilogue.gamma},
                    norm.tensors);
  return {both.sum, both.normed};
}

FeaturePyramid::FeaturePyramid(const Scope& scope, const std::vector<int64_t>& channels,
                               int64_t width) {
  for (const int64_t inputs : channels) {
    const Scope own = scope / std::to_string(laterals_.size());
    laterals_.push_back({own / "0", {.inputs = inputs, .outputs = width, .kernel = 1}, own / "1"});
  }
}

Value FeaturePyramid::operator()(const std::vector<Value>& maps, Pass& pass) const {
  Value x;
  for (int64_t i = std::ssize(maps) - 1; i >= 0; --i) {
    if (x.defined()) x = resize(x, maps[i]);
    x = laterals_[i](maps[i].to(pass.type), pass, {.residual = x, .relu = i == 0});
  }
  return x;
}

}  // namespace swav::nn

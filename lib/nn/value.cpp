#include "nn/value.h"

#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/full.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/meshgrid.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>

#include "base/error.h"
#include "ops/batch_norm.h"
#include "ops/max_pool.h"

namespace swav::nn {

Value Value::record(std::string op, const std::vector<Value>& inputs,
                    Graph::Attributes attributes) {
  Graph& graph = *std::ranges::find_if(inputs, &Value::is_traced)->graph_;
  std::vector<Graph::Name> names;
  for (const Value& input : inputs) {
    if (input.defined())
      names.push_back(input.graph_ ? input.name_ : graph.add_tensor(input.tensor_));
  }
  return {graph, graph.add_step(std::move(op), std::move(names), std::move(attributes))};
}

const at::Tensor& Value::tensor() const {
  if (is_traced())
    throw Error("a network computes with the tensor of {}, so it has no graph", name_);
  return tensor_;
}

Value Value::lift(const at::Tensor& parameter) const {
  return is_traced() ? Value(*graph_, graph_->add_tensor(parameter)) : Value(parameter);
}

Value operator+(const Value& a, const Value& b) {
  if (a.is_traced() || b.is_traced()) return Value::record("add", {a, b});
  return a.tensor().add(b.tensor());
}

Value operator+(const Value& x, double amount) {
  return x.is_traced() ? x + at::full({1}, amount, at::kFloat) : x.tensor().add(amount);
}

Value operator-(const Value& a, const Value& b) {
  if (a.is_traced() || b.is_traced()) return Value::record("sub", {a, b});
  return a.tensor().sub(b.tensor());
}

Value operator*(const Value& a, const Value& b) {
  if (a.is_traced() || b.is_traced()) return Value::record("mul", {a, b});
  return a.tensor().mul(b.tensor());
}

Value operator*(const Value& x, double factor) {
  return x.is_traced() ? x * at::full({1}, factor, at::kFloat) : x.tensor().mul(factor);
}

Value operator/(const Value& a, const Value& b) {
  if (a.is_traced() || b.is_traced()) return Value::record("div", {a, b});
  return a.tensor().div(b.tensor());
}

Value matmul(const Value& a, const Value& b) {
  if (a.is_traced() || b.is_traced()) return Value::record("matmul", {a, b});
  return a.tensor().matmul(b.tensor());
}

Value linear(const Value& x, const at::Tensor& weight, const at::Tensor& bias) {
  if (x.is_traced()) return Value::record("linear", {x, weight, bias});
  return at::linear(x.tensor(), weight, bias);
}

Value relu(const Value& x) {
  return x.is_traced() ? Value::record("relu", {x}) : x.tensor().relu();
}

Value gelu(const Value& x) {
  return x.is_traced() ? Value::record("gelu", {x}) : at::gelu(x.tensor());
}

Value tanh_gelu(const Value& x) {
  return x.is_traced() ? Value::record("tanh_gelu", {x}) : at::gelu(x.tensor(), "tanh");
}

Value silu(const Value& x) {
  return x.is_traced() ? Value::record("silu", {x}) : at::silu(x.tensor());
}

Value hard_sigmoid(const Value& x) {
  return x.is_traced() ? Value::record("hard_sigmoid", {x}) : at::hardsigmoid(x.tensor());
}

Value hard_swish(const Value& x) {
  return x.is_traced() ? Value::record("hard_swish", {x}) : at::hardswish(x.tensor());
}

Value exp(const Value& x) { return x.is_traced() ? Value::record("exp", {x}) : x.tensor().exp(); }

Value sqrt(const Value& x) {
  return x.is_traced() ? Value::record("sqrt", {x}) : x.tensor().sqrt();
}

Value sigmoid(const Value& x) {
  return x.is_traced() ? Value::record("sigmoid", {x}) : x.tensor().sigmoid();
}

Value softmax(const Value& x, int64_t dim) {
  return x.is_traced() ? Value::record("softmax", {x}, {{"dim", dim}}) : x.tensor().softmax(dim);
}

Value mean(const Value& x, int64_t dim) {
  if (x.is_traced()) return Value::record("mean", {x}, {{"dim", dim}});
  return x.tensor().mean(dim, /*keepdim=*/true);
}

Value length(const Value& x) {
  if (x.is_traced()) return Value::record("length", {x});
  return x.tensor().norm(2, {-1}, /*keepdim=*/true).clamp_min(1e-12);
}

Value mean_of_largest(const Value& x, int64_t count) {
  if (x.is_traced()) return Value::record("mean_of_largest", {x}, {{"count", count}});
  if (count == 1) return x.tensor().amax(-1, /*keepdim=*/true);
  return std::get<0>(x.tensor().topk(count)).mean(-1, /*keepdim=*/true);
}

Value reshape(const Value& x, Graph::Integers shape) {
  if (x.is_traced()) return Value::record("reshape", {x}, {{"shape", shape}});
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] == 0) shape[dim] = x.tensor().size(dim);
  }
  return x.tensor().reshape(shape);
}

Value reshape_as(const Value& x, const Value& like) {
  if (x.is_traced()) return Value::record("reshape_as", {x, like});
  return x.tensor().reshape_as(like.tensor());
}

Value permute(const Value& x, const Graph::Integers& dims) {
  return x.is_traced() ? Value::record("permute", {x}, {{"dims", dims}}) : x.tensor().permute(dims);
}

Value narrow(const Value& x, int64_t dim, int64_t start, int64_t count) {
  if (!x.is_traced()) return x.tensor().narrow(dim, start, count);
  return Value::record("narrow", {x}, {{"dim", dim}, {"start", start}, {"length", count}});
}

Value skip(const Value& x, int64_t dim, int64_t count) {
  if (x.is_traced()) return Value::record("skip", {x}, {{"dim", dim}, {"count", count}});
  return x.tensor().slice(dim, count);
}

Value cat(const std::vector<Value>& parts, int64_t dim) {
  if (parts.front().is_traced()) return Value::record("cat", parts, {{"dim", dim}});
  std::vector<at::Tensor> tensors(parts.size());
  std::ranges::transform(parts, tensors.begin(), &Value::tensor);
  return at::cat(tensors, dim);
}

Value round_to_bytes(const Value& x, double scale, int64_t zero) {
  if (x.is_traced())
    return Value::record("round_to_bytes", {x}, {{"scale", scale}, {"zero", zero}});
  return x.tensor().div(scale).round_().clamp_(-zero, UINT8_MAX - zero).mul_(scale);
}

Value dequantise(const Value& levels, const at::Tensor& scales, int64_t dim) {
  if (levels.is_traced()) return Value::record("dequantise", {levels, scales}, {{"dim", dim}});
  return levels.tensor().to(at::kFloat).movedim(dim, -1).mul_(scales).movedim(-1, dim);
}

Value max_pool(const Value& maps) {
  return maps.is_traced() ? Value::record("max_pool", {maps}) : ops::max_pool(maps.tensor());
}

// In the tensor's own order, which gives a channels-last gradient.
Value global_average(const Value& maps) {
  if (maps.is_traced()) return Value::record("average", {maps});
  return maps.tensor().permute({0, 2, 3, 1}).mean({1, 2}, /*keepdim=*/false, at::kFloat);
}

Value pad_same(const Value& maps, int64_t kernel) {
  if (maps.is_traced()) return Value::record("pad_same", {maps}, {{"kernel", kernel}});
  const at::Tensor& x = maps.tensor();
  const auto before = [&](int64_t dim) { return kernel / 2 - 1 + x.size(dim) % 2; };
  return at::constant_pad_nd(x.movedim(1, -1), {0, 0, before(3), kernel / 2, before(2), kernel / 2})
      .contiguous()
      .movedim(-1, 1);
}

Value resize(const Value& maps, const Value& like, bool aligns_corners) {
  if (maps.is_traced())
    return Value::record("resize", {maps, like}, {{"align_corners", int64_t{aligns_corners}}});
  return ops::resize(maps.tensor(), like.tensor().size(2), like.tensor().size(3), aligns_corners);
}

Value cell_middles(const Value& maps) {
  if (maps.is_traced()) return Value::record("cell_middles", {maps});
  const auto along = [&](int64_t dim) {
    const int64_t count = maps.tensor().size(dim);
    return at::arange(count, maps.tensor().options().dtype(at::kFloat)).add(0.5).div(count);
  };
  return at::stack(at::meshgrid({along(3), along(2)}, "xy")).unsqueeze(0);
}

Value branch(const Value& maps) { return maps.is_traced() ? maps : ops::branch(maps.tensor()); }

}  // namespace swav::nn

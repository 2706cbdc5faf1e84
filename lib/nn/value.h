#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nn/graph.h"

// Networks are written once, over values. An operation on tensors computes its result, and one on a
// traced value adds a step to that value's graph. Only these operations and the leaf layers have
// both bodies. Each step has a line in replay.cpp, a lowering in export/onnx.cpp and a function in
// the wheel's network.py.
namespace swav::nn {

class Value {
 public:
  Value() = default;
  Value(at::Tensor tensor) : tensor_(std::move(tensor)) {}

  static Value input(Graph& graph) { return {graph, Graph::input}; }

  // Adds a step. At least one input is traced, and any tensor among the others joins its graph.
  static Value record(std::string op, const std::vector<Value>& inputs,
                      Graph::Attributes attributes = {});

  bool is_traced() const { return graph_ != nullptr; }
  bool defined() const { return is_traced() || tensor_.defined(); }

  // Only of a value that is not traced.
  const at::Tensor& tensor() const;

  const Graph::Name& name() const { return name_; }

  // `parameter`, traced if this value is. What is computed from it alone then stays in the graph,
  // so that it can still be trained there.
  Value lift(const at::Tensor& parameter) const;

  // A graph is float32 throughout, so this adds nothing to one.
  Value to(at::ScalarType type) const { return is_traced() ? *this : Value(tensor_.to(type)); }

 private:
  Value(Graph& graph, Graph::Name name) : graph_(&graph), name_(std::move(name)) {}

  at::Tensor tensor_;
  Graph* graph_ = nullptr;
  Graph::Name name_;
};

Value operator+(const Value& a, const Value& b);
Value operator+(const Value& x, double amount);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator*(const Value& x, double factor);
Value operator/(const Value& a, const Value& b);
Value matmul(const Value& a, const Value& b);
Value linear(const Value& x, const at::Tensor& weight, const at::Tensor& bias);

Value relu(const Value& x);
Value gelu(const Value& x);
Value tanh_gelu(const Value& x);  // its approximation
Value silu(const Value& x);
Value hard_sigmoid(const Value& x);
Value hard_swish(const Value& x);
Value exp(const Value& x);
Value sqrt(const Value& x);
Value sigmoid(const Value& x);
Value softmax(const Value& x, int64_t dim);
Value mean(const Value& x, int64_t dim);  // which is kept

using Activation = Value (*)(const Value& x);

// The Euclidean norm along the last dimension, which is kept. It is never less than 1e-12.
Value length(const Value& x);
inline Value unit_length(const Value& x) { return x / length(x); }
inline at::Tensor unit_length(const at::Tensor& x) { return unit_length(Value(x)).tensor(); }

// The mean of the `count` largest values along the last dimension, which is kept.
Value mean_of_largest(const Value& x, int64_t count);

// A 0 in `shape` keeps that extent, and -1 takes the rest.
Value reshape(const Value& x, Graph::Integers shape);
Value reshape_as(const Value& x, const Value& like);
Value permute(const Value& x, const Graph::Integers& dims);
Value narrow(const Value& x, int64_t dim, int64_t start, int64_t count);
Value skip(const Value& x, int64_t dim, int64_t count);  // all but the first `count`
Value cat(const std::vector<Value>& parts, int64_t dim);

// The next two are for int8 exports, which the wheel does not load.

// float32, at the nearest (level - zero) · scale of the levels 0 to 255.
Value round_to_bytes(const Value& x, double scale, int64_t zero);

// float32, from integers and a scale for each place along `dim`.
Value dequantise(const Value& levels, const at::Tensor& scales, int64_t dim);

// On channels-last [images, channels, height, width].

Value max_pool(const Value& maps);        // 3x3 with stride 2
Value global_average(const Value& maps);  // float32 [images, channels]

// What TensorFlow's "SAME" adds for a kernel of stride 2: an even side gets one less at its start.
Value pad_same(const Value& maps, int64_t kernel);

// Bilinear, to the height and width of `like`.
Value resize(const Value& maps, const Value& like, bool aligns_corners = false);

// [images, cells, channels], row by row.
inline Value cells_of(const Value& maps) { return permute(reshape(maps, {0, 0, -1}), {0, 2, 1}); }

// float32 [1, 2, height, width]: the middle of each cell across and down, as shares of the map.
Value cell_middles(const Value& maps);

// `maps` for a second user, such as a shortcut; see ops::branch().
Value branch(const Value& maps);

}  // namespace swav::nn

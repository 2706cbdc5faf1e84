#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "model/graph.h"
#include "model/pass.h"
#include "model/scope.h"
#include "ops/add_norm.h"
#include "ops/batch_norm.h"

namespace swav::model {

// Square, without bias, and padded so that stride 1 keeps the size.
class Convolution {
 public:
  Convolution(const Scope& scope, int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride,
              int64_t dilation = 1);
  ops::Filter& filter(Pass& pass) const { return pass.filter(weight_, stride_, dilation_); }
  Graph::Value describe(Graph& graph, const Graph::Value& x) const;

  int64_t outputs() const { return weight_.size(0); }
  int64_t output_size(int64_t input_size) const { return (input_size - 1) / stride_ + 1; }

 private:
  at::Tensor weight_;
  int64_t stride_;
  int64_t dilation_;
};

// A convolution of a task's head: any number of outputs, and perhaps a bias.
class HeadConvolution {
 public:
  struct Shape {
    int64_t inputs;
    int64_t outputs;
    int64_t kernel = 3;
    int64_t stride = 1;
    int64_t dilation = 1;
    bool is_padded = true;
    bool has_bias = true;
  };

  HeadConvolution(const Scope& scope, const Shape& shape, Init weight);
  HeadConvolution(const Scope& scope, const Shape& shape);  // Xavier's uniform weights

  at::Tensor operator()(const at::Tensor& x) const { return side_by_side({this}, x)[0]; }
  Graph::Value describe(Graph& graph, const Graph::Value& x) const;

  // The outputs of layers that differ only in the number of those, in one pass over `x`.
  static std::vector<at::Tensor> side_by_side(const std::vector<const HeadConvolution*>& layers,
                                              const at::Tensor& x);

 private:
  Shape shape_;
  at::Tensor weight_;
  at::Tensor bias_;
};

class Linear {
 public:
  Linear(const Scope& scope, int64_t inputs, int64_t outputs);
  Linear(const Scope& scope, int64_t inputs, int64_t outputs, Init weight, Init bias);
  at::Tensor operator()(const at::Tensor& x, Pass& pass) const;

  // What follows the layer in a transformer, in this order. Each tensor may be undefined.
  struct Epilogue {
    at::Tensor gamma;     // only with a residual
    at::Tensor residual;  // float32, as the result then is
    bool gelu = false;
  };

  // On [images, tokens, inputs].
  at::Tensor operator()(const at::Tensor& x, Pass& pass, const Epilogue& epilogue) const;

  // The same with a residual, and the norm of the result.
  ops::Tokens add_norm(const at::Tensor& x, Pass& pass, const Epilogue& epilogue,
                       const ops::LayerNorm& norm) const;

  Graph::Value describe(Graph& graph, const Graph::Value& x) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

enum class NormKind { batch, group, frozen };

// A norm layer, with the residual sum, the ReLU and the pool that follow it. In a frozen scope,
// batch norm keeps its statistics too.
class Norm {
 public:
  Norm(const Scope& scope, int64_t channels, NormKind kind = NormKind::batch, int64_t groups = 1);
  at::Tensor operator()(const at::Tensor& x, const Pass& pass, const ops::Epilogue& epilogue) const;

  // The same of the filter's output, in as few passes as can be.
  at::Tensor operator()(const at::Tensor& x, ops::Filter& filter, Pass& pass,
                        const ops::Epilogue& epilogue) const;

  // The norm alone, of maps or else of rows.
  Graph::Value describe(Graph& graph, const Graph::Value& x, bool is_of_maps = true) const;

  NormKind kind() const { return kind_; }

 private:
  bool uses_batch(const Pass& pass) const {
    return kind_ == NormKind::batch && pass.mode != Mode::evaluate;
  }
  ops::BatchNorm tensors_in(const Pass& pass) const;

  NormKind kind_;
  int64_t groups_;
  ops::BatchNorm tensors_;
};

struct ConvNorm {
  Convolution convolution;
  Norm norm;

  at::Tensor operator()(const at::Tensor& x, Pass& pass, const ops::Epilogue& epilogue) const {
    return norm(x, convolution.filter(pass), pass, epilogue);
  }

  Graph::Value describe(Graph& graph, const Graph::Value& x) const {
    return norm.describe(graph, convolution.describe(graph, x));
  }
};

}  // namespace swav::model

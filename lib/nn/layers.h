#pragma once

#include <cstdint>
#include <vector>

#include "nn/pass.h"
#include "nn/scope.h"
#include "nn/value.h"
#include "ops/add_norm.h"

namespace swav::nn {

// A square convolution.
class Convolution {
 public:
  struct Shape {
    int64_t inputs;
    int64_t outputs;
    int64_t kernel = 3;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t groups = 1;
    bool is_padded = true;  // so that stride 1 keeps the size
    bool has_bias = true;
    bool pads_as_tensorflow = false;  // which differs only at stride 2

    bool is_lopsided() const { return pads_as_tensorflow && stride == 2; }
    bool is_depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
    bool needs_stock() const { return (groups > 1 && !is_depthwise()) || is_lopsided(); }
  };

  Convolution(const Scope& scope, const Shape& layout, Init weight);
  Convolution(const Scope& scope, const Shape& layout);  // Xavier's uniform weights

  Value operator()(const Value& x) const { return side_by_side({this}, x)[0]; }

  // The outputs of layers that differ only in the number of those, in one pass over `x`.
  static std::vector<Value> side_by_side(const std::vector<const Convolution*>& layers,
                                         const Value& x);

  // A 1x1 layer on float32 [rows, inputs].
  Value of_rows(const Value& x) const;

  // For a padded layer that has no bias, and does not need the stock operation.
  ops::Filter& filter(Pass& pass) const {
    return pass.filter(weight_, shape.stride, shape.dilation);
  }

  int64_t output_size(int64_t input_size) const { return (input_size - 1) / shape.stride + 1; }

  Shape shape;

 private:
  Value stock(Value x) const;

  at::Tensor weight_;
  at::Tensor bias_;
};

enum class NormKind { batch, group, frozen };

// What follows a norm layer, in this order.
struct Epilogue {
  Value residual;  // added if defined
  bool relu = false;
  bool pool = false;                // max_pool(), which takes no residual
  Activation activation = nullptr;  // any other than ReLU
};

// Batch norm or GroupNorm. In a frozen scope, batch norm keeps its statistics too.
class Norm {
 public:
  Norm(const Scope& scope, int64_t channels, NormKind kind = NormKind::batch, int64_t groups = 1);

  // Batch norm of [rows, channels], in place of maps.
  static Norm of_rows(const Scope& scope, int64_t channels);

  Value operator()(const Value& x, const Pass& pass, const Epilogue& epilogue = {}) const;

  // The same of the filter's output, in as few passes over memory as can be.
  at::Tensor operator()(const at::Tensor& x, ops::Filter& filter, Pass& pass,
                        const Epilogue& epilogue) const;

  NormKind kind() const { return kind_; }
  void zero_weight() const { tensors_.weight.detach().zero_(); }
  void set_epsilon(double epsilon) { tensors_.epsilon = epsilon; }  // of batch norm

 private:
  bool uses_batch(const Pass& pass) const {
    return kind_ == NormKind::batch && pass.mode != Mode::evaluate;
  }
  ops::BatchNorm tensors_in(const Pass& pass) const;
  Value unfused(const Value& x) const;

  NormKind kind_;
  int64_t groups_;
  bool is_of_rows_ = false;
  ops::BatchNorm tensors_;
};

// A padded convolution without a bias, initialised as in torchvision, and its norm.
struct ConvNorm {
  ConvNorm(const Scope& convolution_scope, Convolution::Shape shape, const Scope& norm_scope,
           NormKind kind = NormKind::batch, int64_t norm_groups = 1);

  Value operator()(const Value& x, Pass& pass, const Epilogue& epilogue = {}) const;

  Convolution convolution;
  Norm norm;
};

// Over the last dimension, in float32.
struct LayerNorm {
  LayerNorm(const Scope& scope, int64_t width, double epsilon);

  Value operator()(const Value& x) const;

  ops::LayerNorm tensors;
};

// A transformer's residual stream, and its norm for the next branch.
struct Tokens {
  Value sum;
  Value normed;
};

// Views between [images, tokens, width] and maps of one row, on which a 1x1 filter is a linear
// layer.
at::Tensor tokens_as_maps(const at::Tensor& tokens);
at::Tensor maps_as_tokens(const at::Tensor& maps);

// A hidden layer, which computes in the pass's type.
class Linear {
 public:
  Linear(const Scope& scope, int64_t inputs, int64_t outputs);
  Linear(const Scope& scope, int64_t inputs, int64_t outputs, Init weight, Init bias);

  Value operator()(const Value& x, const Pass& pass) const;

  // What follows the layer in a transformer, in this order.
  struct Epilogue {
    at::Tensor gamma;  // if defined; only with a residual
    Value residual;    // if defined; float32, as the result then is
    Activation activation = nullptr;
    at::Tensor scales;  // if defined; [images, 1, 1], which multiply all but the residual
  };

  // On [images, tokens, inputs].
  Value operator()(const Value& input, Pass& pass, const Epilogue& epilogue) const;

  // The same with a residual, and the norm of the result.
  Tokens add_norm(const Value& x, Pass& pass, const Epilogue& epilogue,
                  const LayerNorm& norm) const;

 private:
  at::Tensor products(const at::Tensor& tokens, Pass& pass) const;  // without the bias

  at::Tensor weight_;
  at::Tensor bias_;
};

// A linear layer with a row for each class or target, which computes in float32.
struct OutputLayer {
  OutputLayer(const Scope& scope, int64_t inputs, int64_t outputs, Init weights, Init biases)
      : weight(scope.of(State::Kind::output).parameter("weight", {outputs, inputs}, weights)),
        bias(scope.of(State::Kind::output).parameter("bias", {outputs}, biases)) {}

  Value operator()(const Value& x) const { return linear(x, weight, bias); }

  at::Tensor weight;
  at::Tensor bias;
};

// Lin et al.'s feature pyramid, reduced to its finest map: each map is brought to one width, and
// they are summed from the coarsest down.
class FeaturePyramid {
 public:
  FeaturePyramid(const Scope& scope, const std::vector<int64_t>& channels, int64_t width);

  // `maps` have the finest first. It ends in a ReLU.
  Value operator()(const std::vector<Value>& maps, Pass& pass) const;

 private:
  std::vector<ConvNorm> laterals_;
};

}  // namespace swav::nn

#pragma once

#include "nn/replay.h"

namespace swav::quantise {

// The least and the greatest of some activations, and of zero.
struct Range {
  double low = 0;
  double high = 0;

  void include(const at::Tensor& values);

  // `x` at the nearest of 256 levels that cover the range, one of which is zero.
  nn::Value round(const nn::Value& x) const;
  double scale() const;  // from one level to the next
};

// What a layer was given during calibration, as float32 [channels].
class ChannelStatistics {
 public:
  void include(const at::Tensor& values, int64_t channel_dim);

  at::Tensor mean() const { return sums_.div(count_); }

  at::Tensor low;
  at::Tensor high;

 private:
  at::Tensor sums_;
  int64_t count_ = 0;
};

// A convolution or a linear layer with 7-bit weights, and a scale for each output. The eighth bit
// would overflow the 16-bit sums of processors without VNNI, and change their results.
class Int8Layer {
 public:
  // `step` is the float32 layer, for which `weight` and `bias` stand in.
  Int8Layer(nn::Graph::Step step, at::Tensor weight, const at::Tensor& bias,
            const ChannelStatistics& seen);

  // A convolution's input must have been rounded already, since other steps may share that.
  nn::Value operator()(const nn::Value& x) const;

 private:
  nn::Graph::Step step_;
  at::Tensor smoothing_;  // [inputs], which multiplies a linear layer's input
  Range input_;           // after that
  at::Tensor weight_;     // int8, and a linear layer's is [inputs, outputs]
  at::Tensor scales_;     // [outputs]
  at::Tensor bias_;       // float32 for a linear layer, and otherwise int32
  at::Tensor bias_scales_;
};

}  // namespace swav::quantise

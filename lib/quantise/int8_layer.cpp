#include "quantise/int8_layer.h"

#include <algorithm>
#include <cmath>

namespace swav::quantise {
namespace {

constexpr int largest_weight = 63;
constexpr double largest_bias = 1 << 30;  // It leaves room for the products in an int32 sum.

// SmoothQuant (Xiao et al., 2023) with alpha = 0.5. A few of a transformer's channels are far
// larger than the rest, and would leave those few levels, so half of that spread goes to the
// weight.
at::Tensor smoothing_for(const at::Tensor& weight, const ChannelStatistics& seen) {
  const auto floored = [](const at::Tensor& sizes) {
    return sizes.clamp_min(std::max(1e-3 * sizes.median().item<double>(), 1e-12));
  };
  return floored(weight.abs().amax(0)).div(floored(seen.high.maximum(seen.low.neg()))).sqrt();
}

}  // namespace

void Range::include(const at::Tensor& values) {
  low = std::min(low, values.amin().item<double>());
  high = std::max(high, values.amax().item<double>());
}

double Range::scale() const {
  return static_cast<float>(std::max((high - low) / UINT8_MAX, 1e-12));
}

nn::Value Range::round(const nn::Value& x) const {
  return round_to_bytes(x, scale(), std::llround(-low / scale()));
}

void ChannelStatistics::include(const at::Tensor& values, int64_t channel_dim) {
  const at::Tensor rows = values.movedim(channel_dim, -1).flatten(0, -2);
  if (count_ == 0) low = high = sums_ = rows.new_zeros({rows.size(1)});
  low = low.minimum(rows.amin(0));
  high = high.maximum(rows.amax(0));
  sums_ = sums_.add(rows.sum(0));
  count_ += rows.size(0);
}

Int8Layer::Int8Layer(nn::Graph::Step step, at::Tensor weight, const at::Tensor& bias,
                     const ChannelStatistics& seen)
    : step_(std::move(step)) {
  const bool is_linear = step_.op == "linear";
  smoothing_ = is_linear ? smoothing_for(weight, seen) : weight.new_ones({1});
  if (is_linear) weight = weight.div(smoothing_);
  input_.include(seen.low.mul(smoothing_));
  input_.include(seen.high.mul(smoothing_));

  const at::Tensor rows = weight.flatten(1);
  scales_ = rows.abs().amax(1).div(largest_weight).clamp_min(1e-20);
  if (!is_linear) scales_ = scales_.maximum(bias.abs().div(input_.scale() * largest_bias));
  const at::Tensor levels = rows.div(scales_.unsqueeze(1)).round();
  weight_ = levels.to(at::kChar).reshape(weight.sizes());

  // The bias takes up what rounding the weight adds to the mean output (Nagel et al., 2019).
  const at::Tensor means = seen.mean().mul(smoothing_).view({-1, weight.size(1), 1});
  const at::Tensor lost =
      rows.sub(levels.mul(scales_.unsqueeze(1)))
          .view({means.size(0), -1, weight.size(1), rows.size(1) / weight.size(1)})
          .sum(3);  // [groups, their outputs, their inputs]
  bias_ = bias.add(lost.bmm(means).flatten());
  if (is_linear) {
    weight_ = weight_.t().contiguous();
    return;
  }
  bias_scales_ = scales_.mul(input_.scale());
  bias_ = bias_.div(bias_scales_).round().to(at::kInt);
}

nn::Value Int8Layer::operator()(const nn::Value& x) const {
  if (step_.op == "linear")
    return matmul(input_.round(x * smoothing_), dequantise(x.lift(weight_), scales_, 1)) + bias_;
  return nn::apply(step_, {x, dequantise(x.lift(weight_), scales_, 0),
                           dequantise(x.lift(bias_), bias_scales_, 0)});
}

}  // namespace swav::quantise

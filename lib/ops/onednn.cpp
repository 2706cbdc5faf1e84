#include "ops/onednn.h"

#include <algorithm>
#include <array>

#include <ATen/core/dispatch/Dispatcher.h>

namespace swav::ops {
namespace {

using Arguments = std::vector<c10::IValue>;

// oneDNN's ReLU turns NaN into 0, which would hide a broken model. Its leaky one does not.
constexpr double negligible_slope = 1e-30;

at::Tensor call(const char* operation, std::initializer_list<Arguments> parts) {
  Arguments stack;
  for (const Arguments& part : parts) std::ranges::copy(part, std::back_inserter(stack));
  c10::Dispatcher::singleton().findSchemaOrThrow(operation, "").callBoxed(stack);
  return stack.front().toTensor();
}

// Its name, its parameters and its algorithm.
Arguments post_operation(kernels::Activation activation) {
  using enum kernels::Activation;
  constexpr std::array names{"none", "leaky_relu", "gelu", "gelu", "hardswish", "swish"};
  c10::List<std::optional<at::Scalar>> parameters;
  if (activation == relu) parameters.push_back(at::Scalar(negligible_slope));
  return {names.at(static_cast<size_t>(activation)), parameters,
          activation == tanh_gelu ? "tanh" : "none"};
}

c10::IValue both_ways(int64_t value) { return std::vector{value, value}; }

}  // namespace

OneDnnFilter::OneDnnFilter(const at::Tensor& weight, int64_t stride, int64_t dilation,
                           const at::Tensor& input)
    : geometry_{both_ways(weight.size(2) / 2 * dilation), both_ways(stride), both_ways(dilation),
                input.size(1) / weight.size(1)},
      packed_(call("mkldnn::_reorder_convolution_weight",
                   {{weight.detach().to(at::kBFloat16)}, geometry_, {input.sizes()}})) {}

at::Tensor OneDnnFilter::operator()(const at::Tensor& input, const at::Tensor& bias,
                                    kernels::Activation activation) const {
  const c10::IValue shift = bias.defined() ? c10::IValue(bias.detach().flatten()) : c10::IValue();
  return call("mkldnn::_convolution_pointwise",
              {{input.detach(), packed_, shift}, geometry_, post_operation(activation)});
}

}  // namespace swav::ops

#include "ops/convolution.h"

#include <map>

#include <ATen/ops/arange.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/convolution/convolution.h"
#include "kernels/max_pool/max_pool.h"
#include "ops/backend.h"

namespace swav::ops {

using kernels::Convolver;
using kernels::Direction;

struct Filter::Packed {
  at::Tensor weight;
  std::map<std::pair<const Convolver*, Direction>, at::Tensor> forms;

  const void* get(Launch& launch, const Convolver* convolver, const kernels::Convolution& shape,
                  Direction direction) {
    at::Tensor& form = forms[{convolver, direction}];
    if (!form.defined()) {
      form = at::empty({convolver->packed_bytes(shape)}, at::kByte);
      convolver->pack_filter(launch, shape, direction, floats(weight), memory(form));
    }
    return memory(form);
  }
};

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr auto channels_last = at::MemoryFormat::ChannelsLast;

at::Tensor stock_convolution(const at::Tensor& input, const at::Tensor& weight, int64_t stride,
                             int64_t dilation) {
  // oneDNN's AVX2 kernel for a strided 1x1 filter's gradient writes past its buffer if there are
  // few channels, so it is given no stride.
  if (!input.is_cuda() && weight.size(2) == 1 && stride > 1) {
    return at::conv2d(
        input.slice(2, 0, {}, stride).slice(3, 0, {}, stride).contiguous(channels_last), weight);
  }
  return at::conv2d(input, weight, {}, stride, weight.size(2) / 2 * dilation, dilation);
}

// [to, from]
at::Tensor interpolation(int64_t to, int64_t from, bool aligns_corners, const at::Tensor& like) {
  const at::TensorOptions options = like.options().dtype(at::kFloat);
  const double step =
      aligns_corners ? (from - 1.0) / std::max<int64_t>(to - 1, 1) : 1.0 * from / to;
  const at::Tensor places = at::arange(to, options)
                                .mul_(step)
                                .add_(aligns_corners ? 0 : (step - 1) / 2)
                                .clamp_(0, from - 1);
  return places.unsqueeze(1)
      .sub(at::arange(from, options))
      .abs_()
      .neg_()
      .add_(1)
      .clamp_min_(0)
      .to(like.scalar_type());
}

struct ConvolutionCall : torch::CustomClassHolder {
  kernels::Convolution shape;
  const Convolver* convolver = nullptr;
  std::shared_ptr<Filter::Packed> packed;

  void convolve(Direction direction, const at::Tensor& from, const at::Tensor& to) const {
    Launch launch(at::kCPU);
    convolver->convolve(launch, shape, direction, packed->get(launch, convolver, shape, direction),
                        memory(from), memory(to));
  }
};

struct Convolve : torch::autograd::Function<Convolve> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& /*weight*/, const ConvolutionCall& call) {
    const kernels::Convolution& shape = call.shape;
    at::Tensor output = at::empty({shape.images, shape.outputs, shape.output_size(shape.height),
                                   shape.output_size(shape.width)},
                                  input.options(), channels_last);
    call.convolve(Direction::forward, input, output);
    context->save_for_backward({input});
    context->saved_data["call"] =
        at::IValue::make_capsule(c10::make_intrusive<ConvolutionCall>(call));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto held = context->saved_data["call"].toCapsule();
    const auto& call = static_cast<const ConvolutionCall&>(*held);
    const kernels::Convolution& shape = call.shape;
    const at::Tensor input = context->get_saved_variables()[0];
    const at::Tensor incoming = gradients[0].contiguous(channels_last);
    Launch launch(at::kCPU);
    variable_list result(3);
    if (context->needs_input_grad(1)) {
      const at::Tensor parts = at::empty({call.convolver->gradient_parts(shape), shape.outputs,
                                          shape.kernel, shape.kernel, shape.inputs},
                                         at::kFloat);
      call.convolver->filter_gradient(launch, shape, memory(input), memory(incoming),
                                      floats(parts));
      result[1] = (parts.size(0) == 1 ? parts[0] : parts.sum(0)).movedim(-1, 1);
    }
    if (context->needs_input_grad(0)) {
      result[0] = at::empty(input.sizes(), input.options(), channels_last);
      call.convolve(Direction::backward, incoming, result[0]);
    }
    return result;
  }
};

// It keeps a byte for each output, where ATen's keeps the input and eight bytes.
struct MaxPool : torch::autograd::Function<MaxPool> {
  static kernels::MaxPool shape_of(const at::Tensor& input) {
    return {*kernel_type(input.scalar_type()), input.size(0), input.size(2), input.size(3),
            input.size(1)};
  }

  static at::Tensor forward(AutogradContext* context, const at::Tensor& input) {
    at::Tensor output =
        at::empty({input.size(0), input.size(1), (input.size(2) + 1) / 2, (input.size(3) + 1) / 2},
                  input.options(), channels_last);
    const at::Tensor choices = at::empty({output.numel()}, at::kByte);
    Launch launch(at::kCPU);
    kernels::max_pool(launch, shape_of(input), memory(input), memory(output),
                      choices.data_ptr<uint8_t>());
    context->save_for_backward({choices});
    context->saved_data["sizes"] = input.sizes();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const at::Tensor incoming = gradients[0].contiguous(channels_last);
    const at::Tensor result =
        at::empty(context->saved_data["sizes"].toIntVector(), incoming.options(), channels_last);
    Launch launch(at::kCPU);
    kernels::max_pool_gradient(launch, shape_of(result), memory(incoming),
                               context->get_saved_variables()[0].data_ptr<uint8_t>(),
                               memory(result));
    return {result};
  }
};

}  // namespace

Filter::Filter(at::Tensor weight) : weight_(std::move(weight)) {}

at::Tensor Filter::convolve(const at::Tensor& input, int64_t stride, int64_t dilation) {
  TORCH_CHECK(input.dim() == 4 && input.size(1) == weight_.size(1), "a filter ", weight_.sizes(),
              " cannot convolve ", input.sizes());
  ConvolutionCall call;
  call.shape = {.images = input.size(0),
                .height = input.size(2),
                .width = input.size(3),
                .inputs = input.size(1),
                .outputs = weight_.size(0),
                .kernel = weight_.size(2),
                .stride = stride};
  if (const auto type = kernel_type(input.scalar_type());
      type && has_cpu_kernels(input) && dilation == 1)
    call.convolver = kernels::choose_convolver(call.shape, *type, input.requires_grad());
  if (!call.convolver) {
    if (!cast_.defined()) cast_ = weight_.to(input.scalar_type());
    return stock_convolution(input, cast_, stride, dilation);
  }
  if (!packed_) packed_ = std::make_shared<Packed>(weight_.detach().contiguous(channels_last));
  call.packed = packed_;
  return Convolve::apply(input.contiguous(channels_last), weight_, call);
}

bool has_cpu_kernels(const at::Tensor& input) {
  return input.is_cpu() && fused(Kernel::normalise, at::kCPU);
}

at::Tensor max_pool(const at::Tensor& input) {
  if (!has_cpu_kernels(input) || !kernel_type(input.scalar_type())) {
    return at::max_pool2d(input, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
  }
  return MaxPool::apply(input.contiguous(channels_last));
}

at::Tensor resize(const at::Tensor& maps, int64_t height, int64_t width, bool aligns_corners) {
  if (maps.size(2) == height && maps.size(3) == width) return maps;
  if (!maps.requires_grad()) return at::upsample_bilinear2d(maps, {height, width}, aligns_corners);
  const at::Tensor down = interpolation(height, maps.size(2), aligns_corners, maps);
  const at::Tensor across = interpolation(width, maps.size(3), aligns_corners, maps);
  const auto apply = [](const at::Tensor& matrix, const at::Tensor& x) {
    return matrix.expand({x.size(0), -1, -1}).bmm(x);
  };
  if (maps.is_contiguous())
    return apply(down, maps.matmul(across.t()).flatten(0, 1))
        .view({maps.size(0), -1, height, width});
  const at::Tensor wide = apply(across, maps.permute({0, 2, 3, 1}).flatten(0, 1))
                              .view({maps.size(0), maps.size(2), -1});
  return apply(down, wide).view({maps.size(0), height, width, -1}).permute({0, 3, 1, 2});
}

}  // namespace swav::ops

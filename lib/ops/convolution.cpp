#include "ops/convolution.h"

#include <algorithm>
#include <numeric>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

using kernels::Convolver;
using kernels::Direction;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr auto channels_last = at::MemoryFormat::ChannelsLast;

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

// One shape with the kernels that take it. All tensors are dense and channels-last.
struct ConvolutionCall : torch::CustomClassHolder {
  kernels::Convolution shape;
  const Convolver* convolver;

  ConvolutionCall(const kernels::Convolution& of, const Convolver* by) : shape(of), convolver(by) {
    TORCH_CHECK(convolver, "no kernel takes this convolution");
  }

  at::Tensor pack(const at::Tensor& weight, Direction direction) const {
    Launch launch(at::kCPU);
    at::Tensor packed = at::empty({convolver->packed_bytes(shape)}, at::kByte);
    convolver->pack_filter(launch, shape, direction, floats(weight.contiguous(channels_last)),
                           memory(packed));
    return packed;
  }

  at::Tensor forward(const at::Tensor& packed, const at::Tensor& input,
                     const kernels::Epilogue& epilogue = {}) const {
    Launch launch(at::kCPU);
    at::Tensor output = at::empty({shape.images, shape.outputs, shape.output_size(shape.height),
                                   shape.output_size(shape.width)},
                                  input.options(), channels_last);
    convolver->convolve(launch, shape, Direction::forward, memory(packed), memory(input),
                        memory(output), epilogue);
    return output;
  }

  at::Tensor filter_gradient(const at::Tensor& input, const at::Tensor& incoming) const {
    Launch launch(at::kCPU);
    const at::Tensor parts = at::empty({convolver->gradient_parts(shape), shape.outputs,
                                        shape.kernel, shape.kernel, shape.inputs_read()},
                                       at::kFloat);
    convolver->filter_gradient(launch, shape, memory(input), memory(incoming), floats(parts));
    return (parts.size(0) == 1 ? parts[0] : parts.sum(0)).movedim(-1, 1);
  }
};

// It packs the weight for each use. Keeping all layers' would take a tenth of a step's memory.
struct Convolve : torch::autograd::Function<Convolve> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight, const ConvolutionCall& call) {
    context->save_for_backward({input, weight});
    context->saved_data["call"] =
        at::IValue::make_capsule(c10::make_intrusive<ConvolutionCall>(call));
    return call.forward(call.pack(weight, Direction::forward), input);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto held = context->saved_data["call"].toCapsule();
    const auto& call = static_cast<const ConvolutionCall&>(*held);
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor incoming = gradients[0].contiguous(channels_last);
    variable_list result(3);
    if (context->needs_input_grad(1)) result[1] = call.filter_gradient(input, incoming);
    if (context->needs_input_grad(0)) {
      Launch launch(at::kCPU);
      result[0] = at::empty(input.sizes(), input.options(), channels_last);
      call.convolver->convolve(launch, call.shape, Direction::backward,
                               memory(call.pack(saved[1], Direction::backward)), memory(incoming),
                               memory(result[0]), {});
    }
    return result;
  }
};

// With a fourth channel of zeros, as the tensor cores want it.
at::Tensor pad_channels(const at::Tensor& maps) {
  return at::constant_pad_nd(maps.movedim(1, -1), {0, 1}).contiguous().movedim(-1, 1);
}

}  // namespace

kernels::Convolution Filter::shape_of(const at::Tensor& input) const {
  TORCH_CHECK(input.dim() == 4 && (input.size(1) == weight_.size(1) || is_depthwise_for(input)),
              "a filter ", weight_.sizes(), " cannot convolve ", input.sizes());
  return {.images = input.size(0),
          .height = input.size(2),
          .width = input.size(3),
          .inputs = input.size(1),
          .outputs = weight_.size(0),
          .kernel = weight_.size(2),
          .stride = stride_,
          .is_depthwise = is_depthwise_for(input)};
}

const Convolver* Filter::choose(const at::Tensor& input) const {
  const kernels::Convolution shape = shape_of(input);
  const auto type = kernel_type(input.scalar_type());
  const kernels::Bodies* bodies = fused(Kernel::convolution, input.device());
  if (!type || !bodies || dilation_ != 1) return nullptr;
  return bodies->convolver(shape, *type, input.requires_grad());
}

at::Tensor Filter::stock(at::Tensor input) {
  // A trial of the kernel `normalise` checks the padding at start-up.
  const bool pads =
      !input.is_cpu() && weight_.size(1) == 3 && fused(Kernel::normalise, input.device());
  if (!cast_.defined()) cast_ = (pads ? pad_channels(weight_) : weight_).to(input.scalar_type());
  if (pads) input = pad_channels(input);
  // oneDNN's AVX2 kernel for a strided 1x1 filter's gradient writes past its buffer if there are
  // few channels, so it is given no stride.
  if (input.is_cpu() && cast_.size(2) == 1 && stride_ > 1 && !is_depthwise_for(input)) {
    return at::conv2d(
        input.slice(2, 0, {}, stride_).slice(3, 0, {}, stride_).contiguous(channels_last), cast_);
  }
  // Its bfloat16 kernel leaves a strided filter's gradient uninitialised for taps that meet only
  // padding, so a tiny map is padded here.
  int64_t padding = cast_.size(2) / 2 * dilation_;
  if (input.is_cpu() && stride_ > 1 && std::min(input.size(2), input.size(3)) <= padding) {
    const int64_t edge = std::exchange(padding, 0);
    input = at::constant_pad_nd(input, {edge, edge, edge, edge}).contiguous(channels_last);
  }
  return at::conv2d(input, cast_, {}, stride_, padding, dilation_, input.size(1) / cast_.size(1));
}

at::Tensor Filter::convolve(const at::Tensor& input) {
  const Convolver* convolver = choose(input);
  if (!convolver) return stock(input);
  if (!wants_gradient({input, weight_})) return convolve(input, {});
  return Convolve::apply(input.contiguous(channels_last), weight_,
                         ConvolutionCall(shape_of(input), convolver));
}

bool Filter::has_epilogue(const at::Tensor& input) const {
  return has_kernel(input) ||
         (input.is_cpu() && input.scalar_type() == at::kBFloat16 && kernels::has_bfloat16() &&
          fused(Kernel::convolution, at::kCPU) && fused(Kernel::batch_norm, at::kCPU));
}

// With a residual, oneDNN would take the shift only in bfloat16, and is slower than a second pass.
at::Tensor Filter::by_onednn(const at::Tensor& input, const Epilogue& epilogue) {
  const bool has_residual = epilogue.residual.defined();
  const at::Tensor scale = has_residual ? at::Tensor() : epilogue.scale;
  if (!onednn_ || !scale.is_same(onednn_scale_)) {
    onednn_.emplace(scale.defined() ? weight_.mul(scale.view({-1, 1, 1, 1})) : weight_, stride_,
                    dilation_, input);
    onednn_scale_ = scale;
  }
  if (has_residual) return affine((*onednn_)(input, {}, Activation::none), epilogue);
  return (*onednn_)(input, epilogue.shift, epilogue.activation);
}

at::Tensor Filter::convolve(const at::Tensor& input, const Epilogue& epilogue) {
  const kernels::Convolution shape = shape_of(input);
  at::Tensor residual = epilogue.residual;
  if (residual.defined()) {
    TORCH_CHECK(residual.numel() == shape.output_pixels() * shape.outputs &&
                    residual.dtype() == input.dtype(),
                "a convolution needs a residual like its output, got ", residual.sizes());
    residual = residual.contiguous(channels_last);
  }
  const Convolver* convolver = choose(input);
  if (!convolver) return by_onednn(input.contiguous(channels_last), epilogue);
  const ConvolutionCall call(shape, convolver);
  at::Tensor& packed = packed_[call.convolver];
  if (!packed.defined()) packed = call.pack(weight_, Direction::forward);
  return call.forward(
      packed, input.contiguous(channels_last),
      {floats(epilogue.scale), floats(epilogue.shift), memory(residual), epilogue.activation});
}

at::Tensor affine(const at::Tensor& input, const Filter::Epilogue& epilogue) {
  TORCH_CHECK(epilogue.activation <= Activation::relu, "only ReLU may follow a residual");
  const at::Tensor rows = to_rows(input);
  const at::Tensor output = rows.new_empty(rows.sizes());
  const int64_t channels = input.size(1);
  Launch launch(input.device());
  bodies_for(input).batch_norm.affine(
      launch, {.shape = {*kernel_type(input.scalar_type()), 1, input.numel() / channels, channels},
               .input = memory(rows),
               .residual = memory(to_rows(epilogue.residual)),
               .output = memory(output),
               .scale = floats(epilogue.scale),
               .shift = floats(epilogue.shift),
               .relu = epilogue.activation == Activation::relu});
  return from_rows(output);
}

at::Tensor outer_products(const at::Tensor& left, const at::Tensor& right) {
  const kernels::Convolution shape{
      right.size(0), right.size(2), right.size(3), right.size(1), left.size(1), 1, 1};
  const at::Tensor x = right.contiguous(channels_last);
  const at::Tensor y = left.contiguous(channels_last);
  if (const Convolver* own = bodies_for(x).convolver(shape, *kernel_type(x.scalar_type()), true))
    return ConvolutionCall(shape, own).filter_gradient(x, y).flatten(1);
  // oneDNN rounds its sums to bfloat16, which is too coarse once their means are taken out. So it
  // gives how far each of several parts is from the first.
  const int64_t parts = std::gcd(shape.output_pixels(), 8);
  const auto split = [&](const at::Tensor& maps) {
    return to_rows(maps).view({parts, -1, maps.size(1)});
  };
  const at::Tensor rows = split(y).transpose(1, 2);
  const at::Tensor columns = split(x);
  const at::Tensor first = rows[0].mm(columns[0]);
  return first.baddbmm(rows, columns, -1).sum(0, false, at::kFloat).add_(first, parts);
}

bool wants_gradient(std::initializer_list<at::Tensor> tensors) {
  return at::GradMode::is_enabled() && std::ranges::any_of(tensors, &at::Tensor::requires_grad);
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

#include "ops/check/trials.h"

#include <algorithm>
#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/autograd.h>

#include "ops/add_norm.h"
#include "ops/attention.h"
#include "ops/batch_norm.h"
#include "ops/losses/pixel_loss.h"
#include "ops/losses/sinkhorn.h"
#include "ops/losses/swapped_loss.h"
#include "ops/max_pool.h"
#include "ops/normalise.h"
#include "ops/optimiser.h"

namespace swav::ops {
namespace {

using Tensors = std::vector<at::Tensor>;

class Noise {
 public:
  at::Tensor operator()(at::IntArrayRef sizes, double low = -1, double high = 1) {
    return at::empty(sizes, at::kFloat).uniform_(low, high, generator_);
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

std::string format_sizes(at::IntArrayRef sizes) { return c10::Join(" x ", sizes); }
double bytes_of(const at::Tensor& tensor) { return static_cast<double>(tensor.nbytes()); }

// From [N, H, W, C] to a channels-last leaf.
at::Tensor to_maps(const at::Tensor& values, at::ScalarType type, c10::Device device) {
  return values.to(type).to(device).movedim(-1, 1).detach();
}

// A few roundings to the type.
double tolerance_of(at::ScalarType type) {
  if (type == at::kFloat) return 1e-4;
  return type == at::kHalf ? 4e-3 : 3e-2;
}

Trial sinkhorn_trial(at::IntArrayRef sizes, int64_t keep, c10::Device device) {
  constexpr int iterations = 3;
  const at::Tensor scores = Noise()(sizes).to(device);
  return {format_sizes(sizes) + ", 3 iterations",
          bytes_of(scores) * (iterations + 2.0 * keep / sizes[1]), tolerance_of(at::kFloat),
          [=] { return Tensors{sinkhorn(scores, 0.05, iterations, keep)}; }};
}

Trial swapped_loss_trial(at::IntArrayRef sizes, c10::Device device) {
  Noise noise;
  const at::Tensor scores = noise(sizes).to(device).requires_grad_();
  const at::Tensor codes = noise({2, sizes[1], sizes[2]}, -9, 9).softmax(2).to(device);
  // Autograd reads and writes the gradient once more, to scale it.
  return {format_sizes(sizes), 4 * bytes_of(scores) + bytes_of(codes), tolerance_of(at::kFloat),
          [=] {
            const at::Tensor loss = swapped_loss(scores, codes, {0, 1}, 0.1);
            return Tensors{loss, torch::autograd::grad({loss}, {scores})[0]};
          }};
}

// The backbone, the head and 3,000 prototypes.
std::vector<int64_t> resnet50_sizes() {
  std::vector<int64_t> sizes{2048 * 2048, 2048, 2048, 2048, 128 * 2048, 128, 3000 * 128};
  const auto add_layer = [&](int64_t in, int64_t out, int64_t kernel) {
    sizes.insert(sizes.end(), {in * out * kernel * kernel, out, out});
  };
  add_layer(3, 64, 7);
  int64_t in = 64;
  int64_t width = 64;
  for (const int blocks : {3, 4, 6, 3}) {
    add_layer(in, 4 * width, 1);
    for (int block = 0; block < blocks; ++block) {
      add_layer(std::exchange(in, 4 * width), width, 1);
      add_layer(width, width, 3);
      add_layer(width, 4 * width, 1);
    }
    width *= 2;
  }
  return sizes;
}

Trial optimiser_trial(const std::vector<int64_t>& sizes, UpdateRule::Kind kind,
                      c10::Device device) {
  const bool adam = kind != UpdateRule::Kind::sgd;
  Noise noise;
  std::vector<Parameter> parameters;
  Tensors results;
  double bytes = 0;
  for (const int64_t size : sizes) {
    const Parameter& added = parameters.emplace_back(
        Parameter{.weight = noise(size).to(device),
                  .gradient = noise(size).to(device),
                  .first_moment = noise(size, -1e-3, 1e-3).to(device),
                  .second_moment = adam ? noise(size, 1e-7, 1e-6).to(device) : at::Tensor(),
                  .weight_decay = 0.01});
    results.insert(results.end(), {added.weight, added.first_moment});
    bytes += (adam ? 9 : 7) * bytes_of(added.weight);
  }
  const at::Tensor counts = at::empty({std::ssize(sizes)}, at::kLong).zero_().to(device);
  const at::Tensor two = at::empty({}, at::kFloat).fill_(2).to(device);
  const auto optimiser =
      std::make_shared<Optimiser>(parameters, UpdateRule{.kind = kind, .larc = Larc{}}, counts);
  return {c10::str(sizes.size(), " tensors, ", c10::sum_integers(sizes), " weights"), bytes,
          tolerance_of(at::kFloat), [=] {
            optimiser->step(0.6, {}, two, two);
            return results;
          }};
}

Trial normalise_trial(at::IntArrayRef sizes, at::ScalarType type, c10::Device device) {
  const at::Tensor pixels = Noise()(sizes, 0, 255).round().to(at::kByte).to(device);
  return {c10::str(format_sizes(sizes), ", ", type),
          bytes_of(pixels) * static_cast<double>(1 + at::elementSize(type)), tolerance_of(type),
          [=] {
            return Tensors{normalise(pixels, {0.485, 0.456, 0.406}, {0.228, 0.224, 0.225}, type)};
          }};
}

// A GPU pads the stem's channels where it runs that kernel.
Trial stem_trial(c10::Device device) {
  Noise noise;
  const at::Tensor input = to_maps(noise({2, 9, 7, 3}), at::kHalf, device);
  const at::Tensor weight = to_maps(noise({8, 3, 3, 3}), at::kFloat, device).requires_grad_();
  return {"the stem", 0, tolerance_of(at::kHalf), [=] {
            const at::Tensor output = Filter(weight, 2).convolve(input);
            return Tensors{output, torch::autograd::grad({output}, {weight}, {output.detach()})[0]};
          }};
}

// Each channel has every level once in a window, so no rounding can change the pool's choice.
Trial pool_trial(int64_t channels, at::ScalarType type, c10::Device device) {
  Noise noise;
  const at::Tensor levels =
      noise({2, 3, 3, channels}).flatten(1, 2).argsort(int64_t{1}).unflatten(1, {3, 3});
  const at::Tensor input = to_maps(levels.repeat({1, 3, 2, 1}), type, device).requires_grad_();
  const at::Tensor incoming = to_maps(noise({2, 5, 3, channels}), type, device);
  const BatchNorm layer{.weight = noise(channels).sign_().to(device).requires_grad_(),
                        .bias = noise(channels, 0.1, 0.2).to(device).requires_grad_()};
  return {"the pool", 0, tolerance_of(type), [=] {
            const at::Tensor output =
                batch_norm(input, layer, {.relu = true, .pool = true}).add(max_pool(input));
            Tensors results =
                torch::autograd::grad({output}, {input, layer.weight, layer.bias}, {incoming});
            results.push_back(output);
            return results;
          }};
}

// Masks of `side` pixels, a few of which are ignored.
Trial pixel_loss_trial(at::IntArrayRef sizes, int64_t side, bool aligns_corners,
                       c10::Device device) {
  Noise noise;
  const at::Tensor logits = to_maps(noise(sizes, -4, 4), at::kFloat, device).requires_grad_();
  const at::Tensor labels = noise({sizes[0], side, side}, 0, 1.1 * sizes[3]).to(at::kByte);
  const at::Tensor masks = labels.masked_fill(labels.ge(sizes[3]), UINT8_MAX).to(device);
  const at::Tensor weights = noise(UINT8_MAX + 1, 1, 2);
  weights.select(0, UINT8_MAX).zero_();
  return {c10::str(format_sizes(sizes), ", masks of ", side),
          5 * bytes_of(logits) + 10 * bytes_of(masks), tolerance_of(at::kFloat),
          [=, weights = weights.to(device)] {
            const at::Tensor loss = pixel_loss(logits, masks, weights, aligns_corners);
            return Tensors{loss, torch::autograd::grad({loss}, {logits})[0]};
          }};
}

// An RGB input has 3 channels, and no gradient.
Trial convolution_trial(const kernels::Convolution& shape, at::ScalarType type,
                        c10::Device device) {
  Noise noise;
  const at::Tensor input =
      to_maps(noise({shape.images, shape.height, shape.width, shape.inputs}), type, device)
          .requires_grad_(shape.inputs != 3);
  const at::Tensor weight =
      to_maps(noise({shape.outputs, shape.kernel, shape.kernel, shape.inputs_read()}), at::kFloat,
              device)
          .requires_grad_();
  return {c10::str(format_sizes(input.sizes()), ", filter of ", shape.kernel, ", ", type),
          6 * bytes_of(input), tolerance_of(type), [=] {
            const at::Tensor output = Filter(weight, shape.stride).convolve(input);
            Tensors results = torch::autograd::grad(
                {output}, input.requires_grad() ? Tensors{weight, input} : Tensors{weight},
                {output.detach()});
            results.push_back(output);
            return results;
          }};
}

// For the types that this processor has a convolution of its own for.
void add_convolution_trials(std::vector<Trial>& trials, c10::Device device) {
  // Direct with a stride, pointwise, in Winograd's form, of an RGB input, narrow, and depthwise.
  for (const kernels::Convolution& shape : {kernels::Convolution{2, 9, 7, 16, 48, 3, 2},
                                            {2, 9, 7, 32, 80, 1, 1},
                                            {4, 16, 16, 32, 32, 3, 1},
                                            {1, 9, 7, 3, 16, 3, 1},
                                            {2, 9, 7, 24, 40, 1, 1},
                                            {2, 9, 7, 24, 24, 5, 2, true}}) {
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
      if (type == at::kFloat || kernels::choose_convolver(shape, *kernel_type(type), true))
        trials.push_back(convolution_trial(shape, type, device));
    }
  }
}

Trial add_norm_trial(at::IntArrayRef sizes, at::ScalarType type, bool has_gamma,
                     c10::Device device) {
  Noise noise;
  Tensors leaves;
  const auto leaf = [&](const at::Tensor& values) {
    return leaves.emplace_back(values.to(device).requires_grad_());
  };
  const at::Tensor residual = leaf(noise(sizes, 0, 2));
  const Branch branch{leaf(noise(sizes).to(type)), leaf(noise(sizes.back())),
                      has_gamma ? leaf(noise(sizes.back())) : at::Tensor()};
  const LayerNorm norm{leaf(noise(sizes.back(), 1, 2)), leaf(noise(sizes.back()))};
  const Tensors incoming{noise(sizes).to(device), noise(sizes).to(type).to(device)};
  return {c10::str(format_sizes(sizes), ", ", type),
          5 * bytes_of(residual) + 5 * bytes_of(branch.values), tolerance_of(type), [=] {
            const auto [sum, normed] = add_norm(residual, branch, norm);
            Tensors results = torch::autograd::grad({sum, normed}, leaves, incoming);
            results.insert(results.end(), {sum, normed});
            return results;
          }};
}

// `sizes` are [images, tokens, heads, a head's width].
Trial attention_trial(at::IntArrayRef sizes, at::ScalarType type, c10::Device device) {
  Noise noise;
  const int64_t heads = sizes[2];
  const at::Tensor incoming = noise({sizes[0], sizes[1], heads * sizes[3]}).to(device, type);
  const at::Tensor qkv =
      noise({sizes[0], sizes[1], 3 * heads * sizes[3]}, -2, 2).to(device, type).requires_grad_();
  return {c10::str(format_sizes(sizes), ", ", type), 3 * bytes_of(qkv) + 2 * bytes_of(incoming),
          tolerance_of(type), [=] {
            const at::Tensor output = attention(qkv, heads);
            return Tensors{output, torch::autograd::grad({output}, {qkv}, {incoming})[0]};
          }};
}

// For the kernels that have a form for each precision.
void add_typed_trials(std::vector<Trial>& trials, Kernel kernel, int64_t width, bool ragged,
                      c10::Device device) {
  for (const at::ScalarType type : {at::kFloat, at::kBFloat16, at::kHalf}) {
    if (kernel == Kernel::normalise)
      trials.push_back(normalise_trial({1, 9, width, 3}, type, device));
    if (kernel == Kernel::add_norm)
      trials.push_back(add_norm_trial({3, 7, 8 * width}, type, ragged, device));
    if (kernel == Kernel::attention)
      trials.push_back(attention_trial({2, 53, 2, width}, type, device));
    if (kernel == Kernel::batch_norm) {
      trials.push_back(
          batch_norm_trial({5, width, 9, 7}, type, ragged == (type == at::kHalf), device));
      trials.push_back(pool_trial(width, type, device));
    }
  }
}

}  // namespace

Trial batch_norm_trial(at::IntArrayRef sizes, at::ScalarType type, bool residual,
                       c10::Device device) {
  Noise noise;
  // A large batch repeats eight images, because drawing all of it on the host would be slow.
  const int64_t copies = sizes[0] % 8 == 0 ? sizes[0] / 8 : 1;
  const auto draw = [&] { return noise({sizes[0] / copies, sizes[2], sizes[3], sizes[1]}); };
  const auto place = [&](const at::Tensor& values) {
    return values.to(type).to(device).repeat({copies, 1, 1, 1}).movedim(-1, 1).detach();
  };
  // No output lies near the ReLU's kink, where a rounding would change a gradient outright.
  const at::Tensor drawn = draw();
  const at::Tensor input = place(drawn.sign().add_(drawn, 0.5)).requires_grad_();
  const Epilogue epilogue{residual ? place(draw().round_().mul_(4)).requires_grad_() : at::Tensor(),
                          true};
  const at::Tensor incoming = place(draw());
  const at::Tensor aside = residual ? place(draw()) : at::Tensor();
  const BatchNorm layer{.weight = noise(sizes[1], 1, 1.5).to(device).requires_grad_(),
                        .bias = noise(sizes[1], -0.1, 0.1).to(device).requires_grad_(),
                        .running_mean = noise(sizes[1]).to(device),
                        .running_var = noise(sizes[1], 1, 2).to(device)};
  Tensors leaves{input, layer.weight, layer.bias};
  if (residual) leaves.push_back(epilogue.residual);
  return {c10::str(format_sizes(sizes), ", ", type, residual ? ", residual" : ""),
          bytes_of(input) * (residual ? 12 : 8), tolerance_of(type), [=] {
            const at::Tensor output = batch_norm(input, layer, epilogue);
            Tensors results = residual ? torch::autograd::grad({output, branch(output)}, leaves,
                                                               {incoming, aside})
                                       : torch::autograd::grad({output}, leaves, {incoming});
            results.insert(results.end(), {output, layer.running_mean, layer.running_var});
            return results;
          }};
}

std::vector<Trial> small_trials(Kernel kernel, c10::Device device) {
  std::vector<Trial> trials;
  for (const bool ragged : {false, true}) {
    const int64_t width = ragged ? 21 : 48;
    if (kernel == Kernel::sinkhorn)
      trials.push_back(sinkhorn_trial({2, 37, 23 * width}, 3, device));
    if (kernel == Kernel::swapped_loss)
      trials.push_back(swapped_loss_trial({3, 2, 23 * width}, device));
    if (kernel == Kernel::pixel_loss)
      trials.push_back(pixel_loss_trial({2, 5, 4, width}, 19, ragged, device));
    if (kernel == Kernel::optimiser) {
      const auto kind = ragged ? UpdateRule::Kind::adamw : UpdateRule::Kind::sgd;
      trials.push_back(optimiser_trial({width, 20'001}, kind, device));
    }
    add_typed_trials(trials, kernel, width, ragged, device);
  }
  if (kernel == Kernel::normalise) trials.push_back(stem_trial(device));
  if (kernel == Kernel::convolution) add_convolution_trials(trials, device);
  return trials;
}

Trial full_trial(Kernel kernel, c10::Device device) {
  const int64_t images = device.is_cpu() ? 16 : 128;
  switch (kernel) {
    case Kernel::sinkhorn:
      return sinkhorn_trial({2, 4096, 3000}, 256, device);
    case Kernel::swapped_loss:
      return swapped_loss_trial({8, 256, 3000}, device);
    case Kernel::optimiser:
      return optimiser_trial(resnet50_sizes(), UpdateRule::Kind::sgd, device);
    case Kernel::batch_norm:
      return batch_norm_trial({images, 256, 56, 56}, at::kBFloat16, true, device);
    case Kernel::pixel_loss:
      return pixel_loss_trial({images / 8, 128, 128, 19}, 512, false, device);
    case Kernel::convolution:
      return convolution_trial({images, 28, 28, 128, 128, 3, 1}, at::kFloat, device);
    case Kernel::add_norm:
      return add_norm_trial({2 * images, 257, 384}, at::kBFloat16, true, device);
    case Kernel::attention:
      return attention_trial({images, 257, 6, 64}, at::kFloat, device);
    case Kernel::normalise:
      break;
  }
  return normalise_trial({2 * images, 224, 224, 3}, at::kBFloat16, device);
}

Tensors run_on(BodyOverride::Body body, const Trial& trial) {
  const BodyOverride override_body(body);
  const c10::AutoGradMode gradients(true);
  return trial.run();
}

double relative_difference(const Tensors& got, const Tensors& want) {
  double largest = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    const auto plain = [&](const at::Tensor& values) {
      return values.detach().to(want[i].device()).to(at::kFloat);
    };
    const at::Tensor expected = plain(want[i]);
    const auto share =
        ((plain(got.at(i)) - expected).abs().max() / expected.abs().max()).item<double>();
    largest = std::isnan(share) ? INFINITY : std::max(largest, share);
  }
  return largest;
}

}  // namespace swav::ops

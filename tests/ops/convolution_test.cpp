#include "ops/convolution.h"

#include <ATen/Context.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/randint.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <hwy/targets.h>
#include <torch/csrc/autograd/function.h>

#include "base/random.h"
#include "each_body.h"
#include "kernels/convolution/convolution.h"
#include "ops/batch_norm.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

using ops::Activation;

// Small integers, which every type holds exactly, so that sums have no rounding to hide in.
at::Tensor integers(at::IntArrayRef sizes, at::ScalarType type) {
  return at::randint(-3, 4, sizes, at::kFloat)
      .to(type, false, false, at::MemoryFormat::ChannelsLast);
}

// Limits SIMD while it lives.
struct Widest {
  explicit Widest(int64_t target) {
    hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(target - 1));
  }
  Widest(const Widest&) = delete;
  Widest& operator=(const Widest&) = delete;
  ~Widest() { hwy::SetSupportedTargetsForTest(0); }
};

bool has_target(int64_t target) { return (hwy::SupportedTargets() & target) != 0; }

// Against float64, which does not go through oneDNN. The input is RGB if it has 3 channels.
void check_convolution(const kernels::Convolution& shape, at::ScalarType type,
                       double tolerance = 0) {
  CAPTURE(shape.images, shape.height, shape.width, shape.inputs, shape.outputs, shape.kernel,
          shape.stride);
  const at::Tensor input = integers({shape.images, shape.inputs, shape.height, shape.width}, type)
                               .requires_grad_(shape.inputs != 3);
  const at::Tensor weight =
      integers({shape.outputs, shape.inputs_read(), shape.kernel, shape.kernel}, at::kFloat)
          .requires_grad_();
  const at::Tensor output = ops::Filter(weight, shape.stride).convolve(input);
  const at::Tensor gradient = integers(output.sizes(), type);
  output.backward(gradient);

  const at::Tensor exact_input = input.detach().to(at::kDouble).requires_grad_();
  const at::Tensor exact_weight = weight.detach().to(at::kDouble).requires_grad_();
  const at::Tensor reference = at::conv2d(exact_input, exact_weight, {}, shape.stride,
                                          shape.kernel / 2, 1, shape.inputs / shape.inputs_read());
  reference.backward(gradient.to(at::kDouble));
  CHECK(relative_error(output, reference.to(type)) <= tolerance);
  CHECK(relative_error(weight.grad(), exact_weight.grad()) <= tolerance);
  if (input.requires_grad())
    CHECK(relative_error(input.grad(), exact_input.grad().to(type)) <= tolerance);
}

void check_ragged_shapes(at::ScalarType type) {
  at::manual_seed(1);
  Random random(1, Purpose::sampling);
  for (int trial = 0; trial < 60; ++trial) {
    check_convolution({.images = 1 + random.below(5),
                       .height = 1 + random.below(9),
                       .width = 1 + random.below(9),
                       .inputs = 16 * (1 + random.below(9)),
                       .outputs = 16 * (1 + random.below(9)),
                       .kernel = 1 + 2 * random.below(2),
                       .stride = 1 + random.below(2)},
                      type);
  }
  // Many chunks and partial sums; many blocks of channels.
  check_convolution({11, 59, 61, 32, 16, 3, 2}, type);
  check_convolution({5, 4, 4, 576, 272, 1, 1}, type);
}

const kernels::Convolver* fp32_convolver(const kernels::Convolution& shape) {
  return kernels::choose_convolver(shape, kernels::Type::float32, shape.inputs != 3);
}

at::Tensor activated(const at::Tensor& x, Activation activation) {
  if (activation == Activation::relu) return x.relu();
  if (activation == Activation::gelu) return at::gelu(x);
  if (activation == Activation::tanh_gelu) return at::gelu(x, "tanh");
  if (activation == Activation::hard_swish) return x.mul(x.add(3).clamp(0, 6)).div(6);
  return activation == Activation::silu ? x.mul(x.sigmoid()) : x;
}

// As on a processor with AMX, while it lives.
struct WithoutOwnConvolution {
  kernels::Bodies& bodies = *ops::backend(at::kCPU).bodies;
  decltype(bodies.convolver) own =
      std::exchange(bodies.convolver,
                    [](const kernels::Convolution&, kernels::Type,
                       bool) -> const kernels::Convolver* { return nullptr; });

  WithoutOwnConvolution() = default;
  WithoutOwnConvolution(const WithoutOwnConvolution&) = delete;
  WithoutOwnConvolution& operator=(const WithoutOwnConvolution&) = delete;
  ~WithoutOwnConvolution() { bodies.convolver = own; }
};

void check_epilogue(at::ScalarType type, Activation activation) {
  at::manual_seed(1);
  for (const kernels::Convolution& shape :
       {kernels::Convolution{3, 5, 7, 32, 112, 1, 1},
        {2, 5, 7, 16, 48, 3, 2},
        {27, 8, 7, 112, 112, 3, 1},
        {3, 5, 7, type == at::kFloat ? 24 : 16, type == at::kFloat ? 72 : 16, 1, 1},
        {2, 19, 9, 20, 20, 5, 1, true}}) {
    const at::Tensor input =
        integers({shape.images, shape.inputs, shape.height, shape.width}, type);
    const at::Tensor weight =
        integers({shape.outputs, shape.inputs_read(), shape.kernel, shape.kernel}, at::kFloat);
    ops::Filter filter(weight, shape.stride);
    const at::Tensor plain =
        at::conv2d(input.to(at::kDouble), weight.to(at::kDouble), {}, shape.stride,
                   shape.kernel / 2, 1, shape.inputs / shape.inputs_read());
    const bool has_residual =
        shape.stride == 1 && (filter.has_kernel(input) || activation <= Activation::relu);
    const ops::Filter::Epilogue epilogue{
        uniform(shape.outputs, -0.05, 0.05).to(at::kFloat), uniform(shape.outputs).to(at::kFloat),
        has_residual ? integers(plain.sizes(), type) : at::Tensor(), activation};
    at::Tensor want =
        plain.mul(epilogue.scale.view({-1, 1, 1})).add(epilogue.shift.view({-1, 1, 1}));
    if (has_residual) want.add_(epilogue.residual);
    want = activated(want, activation);
    const double tolerance = shape.images > 3 ? 1e-5 : 5e-7;
    // oneDNN rounds once more: the scaled weights, or the sums before a residual.
    const double of_bfloat16 = filter.has_kernel(input) ? 4e-3 : 8e-3;
    REQUIRE(filter.has_epilogue(input));
    CHECK(relative_error(filter.convolve(input, epilogue), want) <
          (type == at::kFloat ? tolerance : of_bfloat16));

    (shape.is_depthwise ? input : input.select(1, 0)).fill_(NAN);
    CHECK(filter.convolve(input, epilogue).isnan().all().item<bool>());
  }
}

void check_gram(at::ScalarType type, int rank_count, bool ends_block) {
  at::manual_seed(1);
  const auto maps = [&](int64_t channels) {
    return uniform({6, 9, 8, channels}, 0, 3).to(type).to(at::kDouble).movedim(-1, 1).detach();
  };
  // The input, the residual, the filter, and the norm's weight and bias.
  const std::vector<at::Tensor> leaves = {maps(16), maps(80).sub(1),
                                          uniform({80, 16, 1, 1}).to(type).to(at::kDouble),
                                          uniform(80), uniform(80)};
  for (const at::Tensor& leaf : leaves) leaf.requires_grad_();
  const at::Tensor incoming = maps(80).sub(1).to(type);
  const at::Tensor variance = incoming.new_ones(80, at::kDouble);
  at::Tensor want = at::batch_norm(at::conv2d(leaves[0], leaves[2]), leaves[3], leaves[4],
                                   variance.mul(0), variance, true, 0.1, 1e-5, false);
  if (ends_block) {
    want = want.add(leaves[1].to(type));
    // oneDNN rounds before the residual is added, so a sum near 0 may fall on either side of it.
    if (!ops::Filter(leaves[2]).has_kernel(maps(16).to(type)))
      incoming.masked_fill_(want.abs().lt(0.03), 0);
    want = want.relu();
  }
  want.backward(incoming);

  std::vector<std::vector<at::Tensor>> ranks(rank_count);
  on_ranks(rank_count, [&](const dist::Group& group) {
    const dist::Share share = dist::Share::of(6, group);
    const auto part = [&](const at::Tensor& all) {
      return all.narrow(0, share.begin, share.count).to(type);
    };
    std::vector<at::Tensor>& own = ranks[group.rank()];
    for (const at::Tensor& leaf : leaves)
      own.push_back((own.size() < 2 ? part(leaf) : leaf.to(at::kFloat)).detach().requires_grad_());
    ops::Filter filter(own[2]);
    const ops::BatchNorm layer{own[3], own[4], own[3].new_zeros(80), own[3].new_ones(80)};
    const at::Tensor y =
        ops::batch_norm(own[0], filter, layer, {ends_block ? own[1] : at::Tensor(), ends_block},
                        {&group, 1, rank_count});
    y.add(ops::branch(y)).backward(part(incoming).div(2));
    own.insert(own.end(), {y, layer.running_var});
  });
  const double tolerance = type == at::kFloat ? 2e-5 : 1e-2;
  const auto joined = [&](const auto& pick) {
    std::vector<at::Tensor> parts;
    std::ranges::transform(ranks, std::back_inserter(parts), pick);
    return at::cat(parts);
  };
  CHECK(ranks[0][5].grad_fn()->next_edge(0).function ==
        torch::autograd::impl::grad_accumulator(ranks[0][0]));
  CHECK(relative_error(joined([](auto& own) { return own[5]; }), want) < tolerance);
  CHECK(relative_error(ranks[0][6], variance) < tolerance);
  for (int i = 0; i < 5; ++i) {
    if (i == 1 && !ends_block) continue;
    CAPTURE(i);
    const at::Tensor all = joined([&](auto& own) { return own[i].grad(); });
    CHECK(relative_error(i < 2 ? all : all.unflatten(0, {rank_count, -1}).sum(0),
                         leaves[i].grad()) < tolerance);
  }
}

void check_bfloat16_fusions() {
  for (const Activation activation :
       {Activation::none, Activation::relu, Activation::gelu, Activation::tanh_gelu,
        Activation::hard_swish, Activation::silu})
    check_epilogue(at::kBFloat16, activation);
  for (const bool ends_block : {false, true}) check_gram(at::kBFloat16, 1, ends_block);
}

}  // namespace

TEST_CASE(
    "the bfloat16 convolution equals its reference, on ragged shapes and with what follows it") {
  if (!kernels::choose_convolver({1, 1, 1, 16, 16, 1, 1}, kernels::Type::bfloat16, true))
    SKIP("it needs AVX-512 BF16 without AMX");
  check_ragged_shapes(at::kBFloat16);
  check_bfloat16_fusions();
}

TEST_CASE("the epilogues and the Gram matrix's fusion apply where oneDNN does the convolution") {
  if (!kernels::has_bfloat16()) SKIP("it needs AVX-512 BF16");
  const WithoutOwnConvolution as_with_amx;
  check_bfloat16_fusions();

  // The weight is packed for the first size, and must serve the others.
  for (const auto& [inputs, stride, dilation] : {std::array{3, 2, 1}, {40, 1, 2}, {64, 2, 1}}) {
    const at::Tensor weight = integers({72, inputs, 3, 3}, at::kFloat);
    ops::Filter filter(weight, stride, dilation);
    for (const int64_t side : {33, 1, 7, 120}) {
      CAPTURE(inputs, side);
      const at::Tensor input = integers({1 + side % 3, inputs, side, side + 1}, at::kBFloat16);
      const at::Tensor want =
          at::conv2d(input.to(at::kDouble), weight.to(at::kDouble), {}, stride, dilation, dilation);
      CHECK(relative_error(filter.convolve(input, {}), want.to(at::kBFloat16)) == 0);
    }
  }
}

TEST_CASE(
    "the float32 convolution equals its reference exactly, on ragged shapes and on RGB inputs") {
  const int64_t target = GENERATE(as<int64_t>(), HWY_AVX2, HWY_AVX3);
  CAPTURE(hwy::TargetName(target));
  if (!has_target(target)) SKIP("it needs " << hwy::TargetName(target));
  const Widest widest(target);
  REQUIRE(fp32_convolver({1, 1, 1, 16, 16, 1, 1}));
  check_ragged_shapes(at::kFloat);
  for (const kernels::Convolution& shape : {kernels::Convolution{5, 33, 30, 3, 32, 3, 1},
                                            {3, 21, 18, 3, 48, 7, 2},
                                            {2, 9, 9, 3, 112, 7, 2},
                                            {2, 2, 1, 3, 16, 7, 2}}) {
    REQUIRE(fp32_convolver(shape));
    check_convolution(shape, at::kFloat);
  }
}

TEST_CASE("the depthwise and the narrow pointwise convolutions equal their references exactly") {
  const int64_t target = GENERATE(as<int64_t>(), HWY_AVX2, HWY_AVX3);
  CAPTURE(hwy::TargetName(target));
  if (!has_target(target)) SKIP("it needs " << hwy::TargetName(target));
  const Widest widest(target);
  at::manual_seed(1);
  Random random(1, Purpose::sampling);
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t channels = 17 + random.below(60);
    kernels::Convolution shape{1 + random.below(9),
                               1 + random.below(40),
                               1 + random.below(20),
                               channels,
                               channels,
                               3 + 2 * random.below(3),
                               1 + random.below(2),
                               true};
    REQUIRE(fp32_convolver(shape));
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) check_convolution(shape, type);
    shape = {shape.images, shape.height, shape.width, channels, 16 + random.below(60), 1, 1};
    REQUIRE(fp32_convolver(shape));
    check_convolution(shape, at::kFloat);
  }
}

TEST_CASE("Winograd's convolution is within float32's rounding of its reference") {
  const int64_t target = GENERATE(as<int64_t>(), HWY_AVX2, HWY_AVX3);
  CAPTURE(hwy::TargetName(target));
  if (!has_target(target)) SKIP("it needs " << hwy::TargetName(target));
  const Widest widest(target);
  REQUIRE(fp32_convolver({1, 1, 1, 16, 16, 1, 1}));
  at::manual_seed(1);
  for (const kernels::Convolution& shape : {kernels::Convolution{11, 29, 31, 32, 16, 3, 1},
                                            {101, 4, 4, 48, 80, 3, 1},
                                            {27, 8, 7, 112, 112, 3, 1},
                                            {23, 7, 10, 144, 160, 3, 1}}) {
    REQUIRE(fp32_convolver(shape) != fp32_convolver({1, 1, 1, 16, 16, 1, 1}));
    check_convolution(shape, at::kFloat, 5e-6);
  }
}

TEST_CASE("every processor with AVX-512 takes the wide float32 convolution") {
  if (!has_target(HWY_AVX3)) SKIP("it needs AVX-512");
  const auto limited_to = [](int64_t target) {
    const Widest widest(target);
    return fp32_convolver({1, 1, 1, 16, 16, 1, 1});
  };
  CHECK(limited_to(HWY_AVX2) != limited_to(HWY_AVX3));
  CHECK(limited_to(1) == limited_to(HWY_AVX3));
}

TEST_CASE("the stock convolution takes few channels with a stride") {
  const Widest widest(HWY_STATIC_TARGET);
  for (const int64_t inputs : {2, 4, 12, 16}) {
    REQUIRE(!fp32_convolver({24, 8, 7, inputs, 2 * inputs, 1, 2}));
    check_convolution({24, 8, 7, inputs, 2 * inputs, 1, 2}, at::kFloat);
  }
}

TEST_CASE("a strided filter's gradient is right on maps that are smaller than it") {
  for (int trial = 0; trial < 40; ++trial)
    check_convolution({12, 1 + trial % 2, 1 + trial % 5, 24, 40, 3 + trial % 3 * 2, 2},
                      at::kBFloat16, 1e-2);
}

TEST_CASE("the float32 convolution's epilogue equals the separate operations") {
  const Widest widest(GENERATE(as<int64_t>(), 1, HWY_AVX2));
  if (!has_target(HWY_AVX2)) SKIP("it needs AVX2");
  check_epilogue(at::kFloat,
                 GENERATE(Activation::none, Activation::relu, Activation::gelu,
                          Activation::tanh_gelu, Activation::hard_swish, Activation::silu));
}

TEST_CASE("a widening filter and its batch norm equal PyTorch's, with no map between them") {
  if (!has_target(HWY_AVX2)) SKIP("it needs AVX2");
  const int ranks = GENERATE(1, 2, 3);
  check_gram(at::kFloat, ranks, GENERATE(false, true));
}

}  // namespace swav::test

#include "optim/muon.h"

#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "optim/optimiser.h"
#include "tests/support/tensors.h"

namespace swav::optim {
namespace {

using test::max_error;

at::Tensor noise(at::IntArrayRef shape, uint64_t seed) {
  return at::randn(shape, at::detail::createCPUGenerator(seed));
}

// The same map, on each singular value in float64.
at::Tensor by_singular_values(const at::Tensor& matrix) {
  auto [u, s, v] = at::linalg_svd(matrix.to(at::kDouble), /*full_matrices=*/false);
  s = s.div(s.pow(4).sum().pow(0.25));
  for (int round = 0; round < 4; ++round)
    s = s.mul(3.4445).add(s.pow(3), -4.775).add(s.pow(5), 2.0315);
  return u.mul(s).mm(v);
}

}  // namespace

TEST_CASE("orthogonalising keeps the singular vectors and brings the values near 1") {
  const auto [rows, columns] = GENERATE(table<int64_t, int64_t>({{1, 9}, {32, 288}, {64, 27}}));
  const at::Tensor matrix = noise({rows, columns}, 1).mul(GENERATE(1e-4, 1e4));
  const at::Tensor result = orthogonalise(matrix);
  CHECK(max_error(result, by_singular_values(matrix)) < 1e-4);
  const at::Tensor values = std::get<1>(at::linalg_svd(result, /*full_matrices=*/false));
  CHECK(values.sub(1).abs().max().item<double>() < 0.35);
}

TEST_CASE("orthogonalising invents no direction") {
  CHECK(max_error(orthogonalise(at::zeros({4, 9})), at::zeros({4, 9})) == 0);
  const at::Tensor flat = noise({64, 2}, 1).mm(noise({2, 200}, 2));
  CHECK(max_error(orthogonalise(flat), by_singular_values(flat)) < 1e-3);
}

TEST_CASE("Muon follows the momentum, orthogonalised for a filter, and forgets a rejected step") {
  const bool nesterov = GENERATE(false, true);
  State state;
  const at::Tensor filter = state.add(
      {.name = "filter",
       .tensor =
           at::zeros({4, 2, 3, 3}).contiguous(at::MemoryFormat::ChannelsLast).requires_grad_(),
       .kind = State::Kind::hidden});
  const at::Tensor bias = state.add({"bias", at::zeros({4}).requires_grad_()});
  const dist::World world;
  Optimiser optimiser(
      {.name = Options::Name::muon, .nesterov = nesterov, .weight_decay = 0, .larc = std::nullopt},
      state, world, {});
  const auto step = [&](const at::Tensor& slope, double loss_scale, std::string_view frozen = "") {
    optimiser.gradients().zero();
    filter.add(bias.view({4, 1, 1, 1})).mul(slope).sum().mul(loss_scale).backward();
    optimiser.gradients().finish();
    return optimiser
        .step(
            0.1, [&](std::string_view name) { return name == frozen; }, at::full({}, loss_scale),
            at::full({}, 0.0))
        .item<bool>();
  };
  const at::Tensor first = noise(filter.sizes(), 1);
  const at::Tensor second = noise(filter.sizes(), 2);
  CHECK(step(first, 1024));
  CHECK_FALSE(step(first.mul(INFINITY), 1024));
  CHECK(step(second, 512));

  const at::Tensor momentum = second.add(first, 0.9);
  const at::Tensor early = first.mul(nesterov ? 1.9 : 1).flatten(1);
  const at::Tensor late = (nesterov ? second.add(momentum, 0.9) : momentum).flatten(1);
  const at::Tensor moved = by_singular_values(early).add(by_singular_values(late)).mul(-0.1);
  CHECK(max_error(filter.flatten(1), moved) < 1e-5);
  CHECK(max_error(bias, early.add(late).sum(1).mul(-0.1)) < 1e-5);

  CHECK(step(first, 1, "filter"));
  CHECK(max_error(filter.flatten(1), moved) < 1e-5);
  CHECK(max_error(state.find("optim.muon.filter")->tensor, momentum) < 1e-5);
}

TEST_CASE("Muon orthogonalises the head's layers, and not the prototypes") {
  State state;
  const at::Tensor layer = state.add({.name = "projection_head.0.weight",
                                      .tensor = at::zeros({4, 9}).requires_grad_(),
                                      .kind = State::Kind::hidden});
  const at::Tensor prototypes = state.add({.name = "prototypes.weight",
                                           .tensor = at::zeros({4, 9}).requires_grad_(),
                                           .kind = State::Kind::output});
  const at::Tensor slope = noise({4, 9}, 1);
  layer.mutable_grad() = slope.clone();
  prototypes.mutable_grad() = slope.clone();
  Muon({}, {*state.find("projection_head.0.weight"), *state.find("prototypes.weight")}, state)
      .redirect({false, false}, at::full({}, 1.0));
  CHECK(max_error(layer.grad(), by_singular_values(slope)) < 1e-4);
  CHECK(max_error(prototypes.grad(), slope) == 0);
}

}  // namespace swav::optim

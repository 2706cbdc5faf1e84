#include "ops/add_norm.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {

TEST_CASE("a branch's sum and its LayerNorm equal PyTorch's in float64") {
  const EachBody body;
  const auto [type, tolerance] = GENERATE(table<at::ScalarType, double>(
      {{at::kFloat, 2e-5}, {at::kBFloat16, 1e-2}, {at::kHalf, 2e-3}}));
  // Part of a warp, several warps, the widest, and two widths that the kernel does not take.
  const auto [rows, width] =
      GENERATE(table<int64_t, int64_t>({{1, 8}, {37, 132}, {3, 2048}, {2, 2052}, {5, 6}}));
  const bool has_gamma = GENERATE(false, true);
  CAPTURE(type, rows, width, has_gamma);

  std::vector<at::Tensor> exact;
  std::vector<at::Tensor> own;
  const auto add = [&](const at::Tensor& values, at::ScalarType stored, int64_t offset = 0) {
    exact.push_back(values.to(stored).to(at::kDouble).requires_grad_());
    own.push_back(body.place(values.to(stored), offset).requires_grad_());
  };
  add(uniform({rows, width}, 19, 21), at::kFloat, /*offset=*/1);  // Its mean dwarfs its spread.
  add(uniform({rows, width}), type);
  for (int parameter = 0; parameter < (has_gamma ? 4 : 3); ++parameter)
    add(uniform({width}), at::kFloat);
  const at::Tensor of_sum = uniform({rows, width});
  const at::Tensor of_normed = uniform({rows, width}).to(type);

  const at::Tensor added = exact[1].add(exact[2]);
  const at::Tensor want = exact[0].add(has_gamma ? added.mul(exact[5]) : added);
  const at::Tensor want_normed = ops::LayerNorm{exact[3], exact[4]}(want);
  const auto wanted =
      torch::autograd::grad({want, want_normed}, exact, {of_sum, of_normed.to(at::kDouble)});

  const auto [sum, normed] =
      ops::add_norm(own[0], {own[1], own[2], has_gamma ? own[5] : at::Tensor()}, {own[3], own[4]});
  const auto gradients = torch::autograd::grad(
      {sum, normed}, own, {body.place(of_sum.to(at::kFloat)), body.place(of_normed)});
  CHECK(normed.scalar_type() == type);
  CHECK(relative_error(sum, want) < 1e-6);
  CHECK(relative_error(normed, want_normed) < tolerance);
  for (size_t i = 0; i < own.size(); ++i) {
    CAPTURE(i);
    CHECK(relative_error(gradients[i], wanted[i]) < (i == 1 ? tolerance : 1e-4));
  }
}

}  // namespace swav::test

#include "ops/attention.h"

#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {

TEST_CASE("attention and its gradient equal the formula in float64") {
  const EachBody body;
  // One token, parts of a vector, every width of tile, several blocks, and several tasks.
  const auto [tokens, width] = GENERATE(
      table<int64_t, int64_t>({{1, 4}, {7, 3}, {48, 64}, {49, 72}, {83, 40}, {101, 24}, {391, 8}}));
  const bool first_only = GENERATE(false, true);
  // The larger spread gives scores of over a hundred.
  const auto [type, spread, rounding] =
      GENERATE(table<at::ScalarType, double, double>({{at::kFloat, 1, 2e-6},
                                                      {at::kFloat, 12, 2e-6},
                                                      {at::kBFloat16, 1, 1e-2},
                                                      {at::kHalf, 1, 2e-3}}));
  CAPTURE(tokens, width, first_only, type, spread);
  constexpr int64_t heads = 3;

  const at::Tensor drawn = uniform({2, tokens, 3 * heads * width}, -spread, spread).to(type);
  const at::Tensor exact = drawn.to(at::kDouble).requires_grad_();
  const at::Tensor parts = exact.view({2, tokens, 3, heads, width}).permute({2, 0, 3, 1, 4});
  const at::Tensor shares = parts[0].matmul(parts[1].mT()).div(std::sqrt(width)).softmax(-1);
  const at::Tensor want =
      shares.matmul(parts[2]).transpose(1, 2).flatten(2).slice(1, 0, first_only ? 1 : tokens);
  const at::Tensor incoming = uniform(want.sizes()).to(type);

  const at::Tensor own = body.place(drawn, /*offset=*/1).requires_grad_();
  const at::Tensor got = ops::attention(own, heads, first_only);
  CHECK(relative_error(got, want) < 1e-6 * spread * spread + rounding);
  CHECK(relative_error(torch::autograd::grad({got}, {own}, {body.place(incoming)})[0],
                       torch::autograd::grad({want}, {exact}, {incoming.to(at::kDouble)})[0]) <
        1e-5 * spread * spread + (type == at::kFloat ? 0 : 2 * rounding));
}

TEST_CASE("a key that is NaN reaches its head's output, and no other") {
  const EachBody body;
  const at::Tensor qkv = uniform({1, 21, 3, 2, 8}).to(at::kFloat);
  qkv[0][GENERATE(0, 20)][1][0][3].fill_(NAN);
  const at::Tensor got = ops::attention(body.place(qkv.flatten(2)), 2);
  CHECK(got.slice(2, 0, 8).isnan().all().item<bool>());
  CHECK(got.slice(2, 8).isfinite().all().item<bool>());
}

}  // namespace swav::test

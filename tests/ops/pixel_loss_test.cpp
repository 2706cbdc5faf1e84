#include "ops/losses/pixel_loss.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {

TEST_CASE("the loss of upsampled logits equals PyTorch's in float64") {
  const EachBody body;
  const bool aligns_corners = GENERATE(false, true);
  // Enlarged, from one cell, unchanged, shrunk, and with rows longer than a block.
  const auto [sizes, height, width] = GENERATE(table<std::vector<int64_t>, int64_t, int64_t>({
      {{2, 21, 3, 4}, 11, 14},
      {{3, 2, 1, 2}, 11, 14},
      {{1, 16, 11, 14}, 11, 14},
      {{1, 3, 9, 5}, 4, 1},
      {{1, 3, 2, 38}, 3, 300},
  }));
  CAPTURE(aligns_corners, sizes, height, width);
  const at::Tensor exact = uniform(sizes, -3, 3).requires_grad_();
  const at::Tensor masks =
      at::randint(-1, sizes[1], {sizes[0], height, width}, at::kLong).to(at::kByte);
  const at::Tensor weights = uniform({256}, 1, 2);
  weights[255].zero_();
  const at::Tensor want = at::cross_entropy_loss(
      at::upsample_bilinear2d(exact, {height, width}, aligns_corners), masks.to(at::kLong),
      weights.slice(0, 0, sizes[1]), at::Reduction::Sum, 255);
  want.mul(3).backward();

  const at::Tensor logits = body.place(exact.detach().to(at::kFloat)).requires_grad_();
  const at::Tensor loss = ops::pixel_loss(logits, body.place(masks),
                                          body.place(weights.to(at::kFloat)), aligns_corners);
  loss.mul(3).backward();
  CHECK(relative_error(loss, want) < 1e-5);
  CHECK(relative_error(logits.grad(), exact.grad()) < 2e-5);
}

}  // namespace swav::test

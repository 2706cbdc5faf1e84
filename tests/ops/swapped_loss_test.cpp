#include "ops/losses/swapped_loss.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

at::Tensor expected(const at::Tensor& scores, const at::Tensor& codes, at::IntArrayRef assigned) {
  at::Tensor total = scores.new_zeros({});
  int pairs = 0;
  for (int64_t i = 0; i < codes.size(0); ++i) {
    for (int64_t crop = 0; crop < scores.size(0); ++crop) {
      if (crop == assigned[i]) continue;
      total = total.sub(codes[i].mul(scores[crop].div(0.1).log_softmax(1)).sum(1).mean());
      ++pairs;
    }
  }
  return total.div(pairs);
}

}  // namespace

TEST_CASE("the swapped loss and its gradient follow the paper") {
  const EachBody body;
  struct Case {
    int64_t crops, images, prototypes;
    std::vector<int64_t> assigned;
    int offset;
    bool one_hot;
  };
  const Case c = GENERATE(Case{4, 3, 100, {0, 1}, 0, false}, Case{2, 2, 1028, {1}, 0, false},
                          Case{3, 2, 301, {2, 0}, 0, true}, Case{2, 1, 8, {0, 1}, 3, false},
                          Case{2, 1, 3, std::vector<int64_t>(17, 1), 0, false});
  CAPTURE(c.crops, c.images, c.prototypes, c.assigned);
  const at::Tensor scores = uniform({c.crops, c.images, c.prototypes}).requires_grad_();
  at::Tensor codes = uniform({std::ssize(c.assigned), c.images, c.prototypes}, -9, 9).softmax(2);
  if (c.one_hot) codes = codes.eq(codes.amax(2, true)).to(at::kDouble);
  const at::Tensor want = expected(scores, codes, c.assigned);
  want.mul(3).backward();

  const at::Tensor placed = body.place(scores.detach().to(at::kFloat), c.offset).requires_grad_();
  const at::Tensor loss =
      ops::swapped_loss(placed, body.place(codes.to(at::kFloat)), c.assigned, 0.1);
  loss.mul(3).backward();
  CHECK(relative_error(loss, want) < 2e-6);
  CHECK(relative_error(placed.grad(), scores.grad()) < 1e-5);
}

TEST_CASE("a score that is not finite reaches the swapped loss") {
  const EachBody body;
  const at::Tensor scores = uniform({2, 1, 20}).to(at::kFloat);
  const at::Tensor codes = body.place(scores.softmax(2));
  scores[1][0][7].fill_(GENERATE(NAN, INFINITY));
  CHECK_FALSE(ops::swapped_loss(body.place(scores), codes, {0, 1}, 0.1).isfinite().item<bool>());
}

}  // namespace swav::test

#include "ops/losses/sinkhorn.h"

#include <ATen/ops/cat.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

// The paper's algorithm, which rewrites the matrix, and which float64 keeps from overflowing.
at::Tensor expected_codes(const at::Tensor& scores, double epsilon, int iterations) {
  at::Tensor codes = scores.div(epsilon).exp();
  for (int i = 0; i < iterations; ++i) {
    codes.div_(codes.sum(1, true));
    codes.div_(codes.sum(2, true));
  }
  return codes;
}

}  // namespace

TEST_CASE("Sinkhorn gives the paper's codes", "[sinkhorn]") {
  const EachBody body;
  struct Case {
    int64_t crops, rows, prototypes, keep;
    int iterations, offset;
  };
  const Case c =
      GENERATE(Case{2, 37, 100, 5, 3, 0}, Case{1, 1, 1, 1, 1, 0}, Case{3, 5, 7, 5, 1, 0},
               Case{1, 17, 1028, 2, 2, 0}, Case{1, 17, 300, 2, 2, 1}, Case{1, 150, 33, 1, 2, 0});
  CAPTURE(c.crops, c.rows, c.prototypes, c.offset);
  const at::Tensor scores = uniform({c.crops, c.rows, c.prototypes});
  const at::Tensor placed = body.place(scores.to(at::kFloat), c.offset).requires_grad_();
  const at::Tensor codes = ops::sinkhorn(placed, 0.05, c.iterations, c.keep);
  CHECK(max_error(codes, expected_codes(scores, 0.05, c.iterations).slice(1, c.rows - c.keep)) <
        1e-5);
  CHECK_FALSE(codes.requires_grad());
}

TEST_CASE("Sinkhorn survives scores of 1 and -1 at epsilon 0.01") {
  const EachBody body;
  const at::Tensor scores = uniform({1, 35, 20}).sign();
  scores.select(2, 3).fill_(-1);  // A prototype that no image wants,
  scores.select(1, 9).fill_(-1);  // and an image that wants none.
  const at::Tensor codes = ops::sinkhorn(body.place(scores.to(at::kFloat)), 0.01, 3, 35);
  CHECK(max_error(codes, expected_codes(scores, 0.01, 3)) < 1e-4);
  CHECK(max_error(codes.sum(2), scores.new_ones({1, 35})) < 1e-6);
}

TEST_CASE("Sinkhorn does not hide a NaN") {
  const EachBody body;
  const at::Tensor scores = uniform({1, 40, 20}).to(at::kFloat);
  scores[0][2][5].fill_(NAN);
  CHECK(ops::sinkhorn(body.place(scores), 0.05, 3, 2).isnan().all().item<bool>());
}

TEST_CASE("Sinkhorn over ranks of uneven size equals one rank, at one collective an iteration") {
  const EachBody body;
  const at::Tensor scores = uniform({2, 11, 12});
  scores.slice(1, 0, 3).select(2, 4).fill_(-1);  // Its local total underflows on the first rank.
  std::vector<at::Tensor> codes(3);
  const int collectives = on_ranks(3, [&](const dist::Group& group) {
    const auto share = dist::Share::of(11, group);
    const at::Tensor own = body.place(scores.narrow(1, share.begin, share.count).to(at::kFloat));
    codes[group.rank()] = ops::sinkhorn(own, 0.01, 3, share.count, group);
  });
  CHECK(collectives == 3);
  CHECK(max_error(at::cat(codes, 1), expected_codes(scores, 0.01, 3)) < 1e-4);
}

}  // namespace swav::test

#include "ops/batch_norm.h"

#include <algorithm>
#include <numeric>

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/max_pool2d.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "each_body.h"
#include "ops/max_pool.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

using Shape = std::vector<int64_t>;

// A call's tensors, from which the backward pass collects gradients.
struct Problem {
  at::Tensor input;
  at::Tensor incoming;
  ops::BatchNorm layer;
  ops::Epilogue epilogue;
  at::Tensor output;

  // In float64, with values that `type` holds exactly.
  static Problem draw(const Shape& shape, at::ScalarType type, bool residual, bool relu) {
    const auto activations = [&] {
      Shape stored = shape;
      std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
      return uniform(stored, -1, 3).to(type).to(at::kDouble).movedim(-1, 1).detach();
    };
    const int64_t channels = shape[1];
    return {activations(),
            activations(),
            {uniform(channels), uniform(channels), uniform(channels), uniform(channels, 1, 2)},
            {residual ? activations() : at::Tensor(), relu}};
  }

  // These images of it, on the device.
  Problem place(const EachBody& body, at::ScalarType type, dist::Share images,
                int offset = 0) const {
    const auto part = [&](const at::Tensor& all) {
      if (!all.defined()) return all;
      return body.place(all.detach().narrow(0, images.begin, images.count).to(type), offset);
    };
    const auto whole = [&](const at::Tensor& all) {
      return body.place(all.detach().to(at::kFloat));
    };
    return {part(input),
            part(incoming),
            {whole(layer.weight), whole(layer.bias), whole(layer.running_mean),
             whole(layer.running_var)},
            {part(epilogue.residual), epilogue.relu, epilogue.pool}};
  }

  void run(const std::function<at::Tensor()>& forward) {
    for (const at::Tensor& leaf : {input, layer.weight, layer.bias, epilogue.residual}) {
      if (leaf.defined()) leaf.requires_grad_();
    }
    output = forward();
    output.backward(incoming);
  }

  void train(const ops::Sharing& sharing = {}) {
    run([&] { return ops::batch_norm(input, layer, epilogue, sharing); });
  }

  // PyTorch's batch norm on each group of images. Only the first moves the running statistics.
  void expect(at::IntArrayRef groups, bool training = true) {
    run([&] {
      std::vector<at::Tensor> parts = input.split_with_sizes(groups);
      for (at::Tensor& part : parts) {
        part = at::batch_norm(part, layer.weight, layer.bias, layer.running_mean, layer.running_var,
                              training, &part == parts.data() ? 0.1 : 0, 1e-5, false);
      }
      const at::Tensor sum =
          epilogue.residual.defined() ? at::cat(parts).add(epilogue.residual) : at::cat(parts);
      const at::Tensor y = epilogue.relu ? sum.relu() : sum;
      return epilogue.pool ? at::max_pool2d(y, 3, 2, 1) : y;
    });
  }
};

void compare(const std::vector<Problem>& ranks, const Problem& want, double tolerance) {
  const auto joined = [&](const auto& pick) {
    std::vector<at::Tensor> parts;
    std::ranges::transform(ranks, std::back_inserter(parts), pick);
    return at::cat(parts);
  };
  const auto summed = [&](at::Tensor ops::BatchNorm::* which) {
    return joined([&](const Problem& p) { return (p.layer.*which).grad().unsqueeze(0); }).sum(0);
  };
  CHECK(relative_error(joined([](const Problem& p) { return p.output; }), want.output) < tolerance);
  CHECK(relative_error(joined([](const Problem& p) { return p.input.grad(); }), want.input.grad()) <
        tolerance);
  if (want.epilogue.residual.defined()) {
    CHECK(max_error(joined([](const Problem& p) { return p.epilogue.residual.grad(); }),
                    want.epilogue.residual.grad()) == 0);
  }
  CHECK(relative_error(summed(&ops::BatchNorm::weight), want.layer.weight.grad()) < 1e-5);
  CHECK(relative_error(summed(&ops::BatchNorm::bias), want.layer.bias.grad()) < 1e-5);
  for (const Problem& rank : ranks) {
    CHECK(relative_error(rank.layer.running_mean, want.layer.running_mean) < 1e-6);
    CHECK(relative_error(rank.layer.running_var, want.layer.running_var) < 1e-6);
  }
}

void check_alone(const EachBody& body, const Shape& shape, at::ScalarType type, bool residual,
                 bool relu, double tolerance, int offset = 0) {
  CAPTURE(shape, type, residual, relu, offset);
  Problem want = Problem::draw(shape, type, residual, relu);
  Problem got = want.place(body, type, {0, shape[0]}, offset);
  want.expect(shape[0]);
  got.train();
  compare({got}, want, tolerance);
  CHECK(got.output.scalar_type() == type);
  CHECK(got.output.movedim(1, -1).is_contiguous());
}

}  // namespace

TEST_CASE("batch norm equals PyTorch's on any shape") {
  const EachBody body;
  const Shape shape = GENERATE(Shape{9, 1}, Shape{3, 4, 5, 7}, Shape{5, 21, 6, 6}, Shape{70, 48},
                               Shape{20, 131}, Shape{7, 264, 1, 1}, Shape{3, 32, 21, 17});
  check_alone(body, shape, at::kFloat, true, true, 1e-5);
}

TEST_CASE("batch norm equals PyTorch's with any epilogue, type and alignment") {
  const EachBody body;
  const bool residual = GENERATE(false, true);
  const bool relu = GENERATE(false, true);
  check_alone(body, {3, 24, 3, 5}, at::kFloat, residual, relu, 1e-5, relu ? 1 : 0);
  // Stock batch norm rounds before it adds the residual, and so may cut at another place.
  if (body.is_reference()) return;
  check_alone(body, {3, relu ? 24 : 21, 3, 5}, at::kBFloat16, residual, relu, 4e-3);
  check_alone(body, {3, relu ? 21 : 24, 3, 5}, at::kHalf, residual, relu, 5e-4);
}

TEST_CASE("batch norm's variance survives a large mean, an outlier and a constant channel") {
  const EachBody body;
  Problem want = Problem::draw({8000, 4}, at::kFloat, false, false);
  want.input.select(1, 0).add_(1e4);
  want.input[0][1].fill_(1e4);
  want.input[4000 * 3 / 7][2].fill_(1e4);
  want.input.select(1, 3).fill_(77.7);
  want.input = want.input.to(at::kFloat).to(at::kDouble);
  want.layer.running_var.zero_();
  Problem got;
  on_ranks(2, [&](const dist::Group& group) {  // One rank's reference is ATen's, less accurate.
    Problem own = want.place(body, at::kFloat, dist::Share::of(8000, group));
    own.train({&group, 1, 2});
    if (group.rank() == 0) got = own;
  });
  want.expect(8000);
  const at::Tensor variance = want.layer.running_var.add(1e-5);
  CHECK(max_error(got.layer.running_var.cpu().add(1e-5).div(variance), variance.new_ones(4)) <
        1e-3);
}

TEST_CASE("batch norm passes NaN and infinity through its ReLU, both ways") {
  const EachBody body;
  const at::ScalarType type = GENERATE(at::kBFloat16, at::kHalf);
  Problem drawn = Problem::draw({6, 8}, type, false, true);
  drawn.input[2][0].fill_(NAN);
  drawn.input[2][1].fill_(INFINITY);
  drawn.incoming.select(1, 2).fill_(INFINITY);
  drawn.layer.bias.fill_(1);
  Problem got = drawn.place(body, type, {0, 6});
  got.train();
  CHECK(got.output.slice(1, 0, 2).isnan().all().item<bool>());
  CHECK(got.output.slice(1, 2).isfinite().all().item<bool>());
  CHECK_FALSE(got.input.grad().select(1, 2).isfinite().any().item<bool>());
  CHECK_FALSE(got.layer.bias.grad()[2].isfinite().item<bool>());
}

TEST_CASE("batch norm takes other layouts, and does without running statistics") {
  const EachBody body;
  Problem want = Problem::draw({3, 8, 4, 5}, at::kFloat, true, true);
  Problem got = want.place(body, at::kFloat, {0, 3});
  got.input = got.input.contiguous();
  got.incoming = got.incoming.contiguous();
  got.layer.running_mean = got.layer.running_var = at::Tensor();
  want.expect(3);
  got.train();
  CHECK(relative_error(got.output, want.output) < 1e-5);
  CHECK(relative_error(got.input.grad(), want.input.grad()) < 1e-5);
}

TEST_CASE("groups of slices share statistics within, across and astride ranks") {
  const EachBody body;
  struct Case {
    int ranks;
    int64_t slices, per_group;
    Shape groups;  // Their images.
  };
  const Case c = GENERATE(Case{1, 4, 2, {6, 6}}, Case{2, 1, 2, {12}}, Case{2, 3, 2, {4, 4, 4}},
                          Case{3, 2, 3, {6, 6}}, Case{3, 1, 2, {8, 4}}, Case{3, 1, 3, {7}});
  CAPTURE(c.ranks, c.slices, c.per_group);
  const int64_t images = std::accumulate(c.groups.begin(), c.groups.end(), int64_t{0});
  Problem want = Problem::draw({images, 6, 2, 3}, at::kFloat, c.ranks != 2, true);
  std::vector<Problem> ranks(c.ranks);
  const int collectives = on_ranks(c.ranks, [&](const dist::Group& group) {
    ranks[group.rank()] = want.place(body, at::kFloat, dist::Share::of(images, group));
    ranks[group.rank()].train({&group, c.slices, c.per_group});
  });
  want.expect(c.groups);
  compare(ranks, want, 1e-5);
  CHECK(collectives == (c.ranks == 1 ? 0 : 2));
}

TEST_CASE("batch norm with a pool equals PyTorch's, for weights of either sign") {
  const EachBody body;
  const Shape shape = GENERATE(Shape{4, 21, 7, 8}, Shape{4, 32, 1, 2}, Shape{4, 8, 6, 5});
  const int64_t slices = GENERATE(1, 2);
  Problem want = Problem::draw(shape, at::kFloat, false, /*relu=*/shape[1] != 8);
  want.epilogue.pool = true;
  want.incoming = at::max_pool2d(want.incoming, 3, 2, 1);
  Problem got = want.place(body, at::kFloat, {0, 4});
  want.expect(Shape(slices, 4 / slices));
  got.train({.slices = slices});
  compare({got}, want, 1e-5);
}

TEST_CASE("the pool equals PyTorch's exactly, ties and all") {
  const EachBody body;
  const at::ScalarType type = GENERATE(at::kFloat, at::kBFloat16, at::kHalf);
  for (const Shape& shape : {Shape{2, 21, 7, 8}, {3, 32, 1, 2}, {1, 8, 6, 5}}) {
    const at::Tensor exact_input =
        Problem::draw(shape, type, false, false).input.round().requires_grad_();
    const at::Tensor input = body.place(exact_input.detach().to(type)).requires_grad_();
    const at::Tensor output = ops::max_pool(input);
    const at::Tensor reference = at::max_pool2d(exact_input, 3, 2, 1);
    const at::Tensor gradient = uniform(reference.sizes(), -3, 3).round();
    output.backward(body.place(gradient.to(type)));
    reference.backward(gradient);
    CHECK(max_error(output, reference) == 0);
    CHECK(max_error(input.grad(), exact_input.grad()) == 0);
  }
}

TEST_CASE("a branch's gradient joins the output's, or stands alone") {
  const EachBody body;
  const bool residual = GENERATE(false, true);
  const bool relu = GENERATE(false, true);
  const bool is_alone = GENERATE(false, true);
  Problem want = Problem::draw({4, 24, 3, 5}, at::kFloat, residual, relu);
  Problem got = want.place(body, at::kFloat, {0, 4}, /*offset=*/relu ? 0 : 1);
  want.expect({2, 2});
  got.run([&] {
    const at::Tensor y = ops::batch_norm(got.input, got.layer, got.epilogue, {.slices = 2});
    REQUIRE(ops::branch(y).output_nr() == 1);
    return is_alone ? ops::branch(y) : y.mul(0.5).add(ops::branch(y).mul(0.5));
  });
  compare({got}, want, 1e-5);
}

TEST_CASE("batch norm counts its batches, and adds to gradients only when autograd would") {
  const EachBody body;
  Problem got = Problem::draw({6, 8}, at::kFloat, false, true).place(body, at::kFloat, {0, 6});
  got.layer.batches = got.input.new_zeros({}, at::kLong);
  got.train();
  const at::Tensor once = got.layer.weight.grad().clone();
  got.train();
  const at::Tensor output = ops::batch_norm(got.input, got.layer, got.epilogue);
  CHECK(max_error(torch::autograd::grad({output}, {got.layer.weight}, {got.incoming})[0], once) ==
        0);
  CHECK(relative_error(got.layer.weight.grad(), once.mul(2)) < 1e-6);
  CHECK(got.layer.batches.item<int64_t>() == 3);
}

TEST_CASE("inference uses the running statistics, with or without a gradient") {
  const EachBody body;
  Problem want = Problem::draw({3, 20, 4, 5}, at::kFloat, GENERATE(false, true), true);
  Problem got = want.place(body, at::kFloat, {0, 3});
  const auto infer = [&] { return ops::batch_norm_inference(got.input, got.layer, got.epilogue); };
  want.expect(3, false);
  CHECK(relative_error(infer(), want.output) < 1e-6);
  got.run(infer);
  compare({got}, want, 1e-5);
}

}  // namespace swav::test

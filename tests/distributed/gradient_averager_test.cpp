#include "distributed/gradient_averager.h"

#include <ATen/ops/ones.h>
#include <catch2/catch_test_macros.hpp>

#include "base/error.h"
#include "tests/support/tensors.h"

namespace swav::dist {
namespace {

// Two ranks, of which the other always has three times this one's gradients.
struct TwoRanks : Channel {
  int size() const override { return 2; }
  Wait start_sum(const at::Tensor& tensor) const override {
    sent.push_back(tensor.numel());
    return [tensor] { tensor.mul_(4); };
  }

  mutable std::vector<int64_t> sent;
};

constexpr Options tiny_buckets{.bucket_megabytes = 1e-6};

at::Tensor parameter(at::IntArrayRef shape) { return at::ones(shape).requires_grad_(); }

bool has_gradient(const at::Tensor& tensor, double value) {
  return test::max_error(tensor.grad(), at::ones(tensor.sizes()).mul(value)) == 0;
}

TEST_CASE("gradients stay aligned views with their parameters' strides") {
  const at::Tensor bias = parameter({3});
  const at::Tensor kernel =
      at::ones({4, 3, 5, 5}).contiguous(at::MemoryFormat::ChannelsLast).requires_grad_();
  const Channel one_rank;
  GradientAverager averager({{bias}, {kernel}}, one_rank);
  const void* const address = kernel.grad().data_ptr();
  for (int step = 0; step < 2; ++step) {
    averager.zero();
    averager.arm();
    kernel.sum().mul(bias.sum()).backward();
    averager.finish();
    CHECK(has_gradient(kernel, 3));
  }
  CHECK(kernel.grad().data_ptr() == address);
  CHECK(kernel.grad().strides() == kernel.strides());
  CHECK(bias.grad().is_alias_of(kernel.grad()));
  CHECK(reinterpret_cast<uintptr_t>(bias.grad().data_ptr()) % 64 == 0);
}

TEST_CASE("buckets go out during the last backward pass, past parameters that it does not reach") {
  const at::Tensor stem = parameter({16});
  const at::Tensor body = parameter({32});
  const at::Tensor head = parameter({48});
  const at::Tensor frozen = at::ones({64});
  const at::Tensor shard = parameter({80});
  const TwoRanks ranks;
  GradientAverager averager({{stem}, {body}, {head}, {frozen}, {shard, true}}, ranks, tiny_buckets);

  for (int step = 0; step < 2; ++step) {
    ranks.sent.clear();
    averager.zero();
    head.sum().add(shard.sum()).add(body.sum()).backward();
    CHECK(ranks.sent.empty());

    std::vector<int64_t> sent_before_stem;
    const at::Tensor early = stem.sum();
    early.register_hook([&](const at::Tensor&) { sent_before_stem = ranks.sent; });
    averager.arm();
    early.add(body.sum()).backward();
    averager.finish();

    CHECK(sent_before_stem == std::vector<int64_t>{64, 48, 32});
    CHECK(ranks.sent == std::vector<int64_t>{64, 48, 32, 16});
    CHECK(has_gradient(stem, 2));
    CHECK(has_gradient(body, 4));
    CHECK(has_gradient(head, 2));
    CHECK(has_gradient(frozen, 0));
    CHECK(has_gradient(shard, 0.5));
  }
}

TEST_CASE("buckets keep their order when gradients arrive in another") {
  const at::Tensor first = parameter({16});
  const at::Tensor second = parameter({32});
  const TwoRanks ranks;
  GradientAverager averager({{first}, {second}}, ranks, tiny_buckets);
  const at::Tensor early = second.sum();
  averager.arm();
  early.add(first.sum()).backward();
  CHECK(ranks.sent == std::vector<int64_t>{32, 16});
  CHECK_THROWS_AS(first.sum().backward(), Error);
}

TEST_CASE("bfloat16 averaging rounds, and float32 does not") {
  for (const auto precision : {GradientPrecision::float32, GradientPrecision::bfloat16}) {
    const at::Tensor weight = parameter({5});
    const TwoRanks ranks;
    GradientAverager averager({{weight}}, ranks, {.gradient_precision = precision});
    weight.sum().mul(1025).backward();
    averager.finish();
    CHECK(has_gradient(weight, precision == GradientPrecision::float32 ? 2050 : 2048));
  }
}

}  // namespace
}  // namespace swav::dist

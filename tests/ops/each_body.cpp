#include "each_body.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

#include "tests/support/thread_ranks.h"

namespace swav::test {
namespace {

std::string current_name;

// Says which body a failure belongs to.
struct NameBody : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;

  void assertionEnded(const Catch::AssertionStats& stats) override {
    if (!stats.assertionResult.isOk()) std::printf("With %s:\n", current_name.c_str());
  }
};
CATCH_REGISTER_LISTENER(NameBody)

}  // namespace

EachBody::EachBody() : candidate_(GENERATE(from_range(candidates()))) {
  if (!candidate_.missing.empty()) SKIP("this machine has no " + candidate_.missing);
  current_name = candidate_.name;
  before_ = std::exchange(ops::backend(device().type()), {.bodies = candidate_.bodies});
  at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(7);
}

EachBody::~EachBody() { ops::backend(device().type()) = before_; }

at::Tensor EachBody::place(const at::Tensor& tensor, int64_t offset) const {
  const at::Tensor dense = tensor.clone();
  return at::empty({offset + dense.numel()}, dense.options().device(device()))
      .as_strided(dense.sizes(), dense.strides(), offset)
      .copy_(dense)
      .variable_data();
}

at::Tensor uniform(at::IntArrayRef sizes, double low, double high) {
  return at::empty(sizes, at::kFloat).uniform_(low, high).to(at::kDouble);
}

int on_ranks(int ranks, const std::function<void(const dist::Group&)>& work) {
  const std::vector<int> collectives = on_thread_ranks(ranks, [&](const dist::Group& group) {
    const ops::BodyOverride override_body(group.rank() == 1 ? ops::BodyOverride::on_reference
                                                            : ops::BodyOverride::on_fused);
    work(group);
  });
  CHECK(collectives == std::vector(ranks, collectives[0]));
  return collectives[0];
}

}  // namespace swav::test

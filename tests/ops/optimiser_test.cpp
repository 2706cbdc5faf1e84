#include "ops/optimiser.h"

#include <cmath>
#include <numeric>
#include <span>

#include <ATen/ops/cat.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

using Kind = ops::UpdateRule::Kind;
using ops::Parameter;

constexpr double loss_scale = 8;

std::span<double> values(const at::Tensor& dense) {
  return {dense.data_ptr<double>(), static_cast<size_t>(dense.numel())};
}

double norm(const at::Tensor& dense) {
  const std::span<double> all = values(dense);
  return std::sqrt(std::inner_product(all.begin(), all.end(), all.begin(), 0.0));
}

// apex's LARC around PyTorch's optimisers, an element at a time.
void expect_step(const Parameter& p, const ops::UpdateRule& rule, double lr, double clip,
                 int step) {
  const double rate = lr * p.lr_multiplier;
  const double weight_norm = norm(p.weight);
  const double gradient_norm = clip * norm(p.gradient) / loss_scale;
  double decay = rule.kind == Kind::adamw ? 0 : p.weight_decay;
  double ratio = 1;
  if (rule.larc && p.larc && (weight_norm == 0 || gradient_norm == 0)) {
    decay = 0;
  } else if (rule.larc && p.larc) {
    ratio = rule.larc->trust * weight_norm / (gradient_norm + decay * weight_norm + 1e-8);
    if (rule.larc->clip) ratio = std::min(ratio / rate, 1.0);
  }
  const auto [w, g, m, v] = std::array{values(p.weight), values(p.gradient), values(p.first_moment),
                                       values(p.second_moment)};
  for (size_t i = 0; i < w.size(); ++i) {
    const double d = ratio * (clip * g[i] / loss_scale + decay * w[i]);
    if (rule.kind == Kind::sgd) {
      m[i] = rule.momentum * m[i] + d;
      w[i] -= rate * (rule.nesterov ? d + rule.momentum * m[i] : m[i]);
      continue;
    }
    if (rule.kind == Kind::adamw) w[i] *= 1 - rate * p.weight_decay;
    m[i] = rule.beta1 * m[i] + (1 - rule.beta1) * d;
    v[i] = rule.beta2 * v[i] + (1 - rule.beta2) * d * d;
    w[i] -= rate * m[i] / (1 - std::pow(rule.beta1, step)) /
            (std::sqrt(v[i] / (1 - std::pow(rule.beta2, step))) + rule.epsilon);
  }
}

// Gradients stay away from zero, where Adam's direction would hang on a rounding.
Parameter draw(const at::Tensor& weight, double size = 1) {
  const at::Tensor zeros = weight.clone().zero_();
  const at::Tensor gradient = uniform(weight.sizes(), 2, 4).mul(uniform(weight.sizes()).sign());
  return {weight, zeros.clone().add_(gradient, size), zeros.clone(), zeros.clone(), 1, 0.05};
}

// The optimiser on float32 copies of float64 parameters.
struct Subject {
  std::vector<Parameter> parameters;
  at::Tensor counts;
  ops::Optimiser optimiser;

  static std::vector<Parameter> place(const EachBody& body, std::vector<Parameter> all) {
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].weight = body.place(all[i].weight.to(at::kFloat)).requires_grad_();
      all[i].gradient = body.place(all[i].gradient.to(at::kFloat), i == 1 ? 3 : 0);
      all[i].first_moment = body.place(all[i].first_moment.to(at::kFloat));
      all[i].second_moment = body.place(all[i].second_moment.to(at::kFloat));
    }
    return all;
  }

  Subject(const EachBody& body, const std::vector<Parameter>& exact, const ops::UpdateRule& rule)
      : parameters(place(body, exact)),
        counts(parameters[0].gradient.new_zeros(std::ssize(exact), at::kLong)),
        optimiser(parameters, rule, counts) {}

  bool step(double lr, const std::vector<bool>& frozen = {}, double veto = 1,
            const dist::Group& group = dist::alone()) {
    const at::Tensor& like = parameters[0].gradient;
    return optimiser.step(lr, frozen, like.new_full({}, loss_scale), like.new_full({}, veto), group)
        .item<bool>();
  }

  at::Tensor state() const {
    std::vector<at::Tensor> all{counts.to(at::kFloat)};
    for (const Parameter& p : parameters) {
      all.insert(all.end(),
                 {p.weight.flatten(), p.first_moment.flatten(), p.second_moment.flatten()});
    }
    return at::cat(all);
  }
};

void compare_steps(const Parameter& got, const Parameter& want) {
  CHECK(relative_error(got.weight, want.weight) < 2e-6);
  CHECK(relative_error(got.first_moment, want.first_moment) < 1e-5);
  CHECK(relative_error(got.second_moment, want.second_moment) < 1e-5);
}

}  // namespace

TEST_CASE("every update rule follows plain arithmetic, with a tensor frozen for a step") {
  const EachBody body;
  const std::vector<ops::UpdateRule> rules{
      {.larc = ops::Larc{}},
      {.nesterov = true, .larc = ops::Larc{0.02, true}, .max_gradient_norm = 1e3},
      {.momentum = 0.5, .max_gradient_norm = 2},
      {.kind = Kind::adam},
      {.kind = Kind::adam, .beta1 = 0, .larc = ops::Larc{}},
      {.kind = Kind::adamw,
       .epsilon = 1e-3,
       .larc = ops::Larc{0.02, true},
       .max_gradient_norm = 2}};
  const int which = GENERATE(0, 1, 2, 3, 4, 5);
  const ops::UpdateRule& rule = rules[which];
  std::vector<Parameter> exact{
      draw(uniform(8195)),      draw(uniform(300)),  draw(uniform({5, 2, 2, 3}).movedim(-1, 1)),
      draw(uniform(7).zero_()), draw(uniform(7), 0), draw(uniform(1))};
  exact[1].lr_multiplier = 0.01;
  exact[2].larc = false;
  Subject subject(body, exact, rule);

  std::vector<int64_t> steps(exact.size());
  for (const bool freeze : {false, true, false}) {
    std::vector<bool> frozen(exact.size());
    frozen[1] = freeze;
    subject.parameters[1].gradient.copy_(freeze ? exact[1].gradient.mul(NAN) : exact[1].gradient);
    REQUIRE(subject.step(0.1, frozen));

    double total = 0;
    for (size_t i = 0; i < exact.size(); ++i)
      total += frozen[i] ? 0 : std::pow(norm(exact[i].gradient) / loss_scale, 2);
    const double clip =
        std::min(1.0, rule.max_gradient_norm.value_or(INFINITY) / (std::sqrt(total) + 1e-6));
    for (size_t i = 0; i < exact.size(); ++i) {
      if (!frozen[i]) expect_step(exact[i], rule, 0.1, clip, static_cast<int>(++steps[i]));
    }
  }
  for (int64_t i = 0; i < std::ssize(exact); ++i) {
    CAPTURE(which, i);
    compare_steps(subject.parameters[i], exact[i]);
    CHECK(subject.counts[i].item<int64_t>() == (rule.kind == Kind::sgd ? 0 : steps[i]));
  }
}

TEST_CASE("a rejected step changes nothing, and the next one works") {
  const EachBody body;
  Subject subject(body, {draw(uniform(8200)), draw(uniform(5))},
                  {.kind = GENERATE(Kind::sgd, Kind::adam), .larc = ops::Larc{}});
  REQUIRE(subject.step(0.1));
  const at::Tensor before = subject.state();
  for (const double bad : {NAN, INFINITY, -INFINITY}) CHECK_FALSE(subject.step(0.1, {}, bad));
  for (const double absurd : {1e30, 1e300, double{NAN}}) CHECK_FALSE(subject.step(absurd));
  for (const float bad : {NAN, INFINITY, 1e30F}) {
    subject.parameters[0].gradient[8199].fill_(bad);
    CHECK_FALSE(subject.step(0.1));
  }
  CHECK(subject.step(0.1, {true, true}));
  CHECK(max_error(subject.state(), before) == 0);
  subject.parameters[0].gradient[8199].fill_(1);
  CHECK(subject.step(0.1));
  CHECK(max_error(subject.state(), before) > 0);
}

TEST_CASE("a model with more tensors than a block has threads is updated to its last one") {
  const EachBody body;
  std::vector<Parameter> exact(260);
  for (Parameter& parameter : exact) parameter = draw(uniform(2));
  const ops::UpdateRule rule{.kind = Kind::adam, .larc = ops::Larc{}};
  Subject subject(body, exact, rule);
  REQUIRE(subject.step(0.1));
  expect_step(exact.back(), rule, 0.1, 1, 1);
  compare_steps(subject.parameters.back(), exact.back());
  CHECK(subject.counts.eq(1).all().item<bool>());
}

TEST_CASE("clipping LARC takes a step at a learning rate of zero") {
  const EachBody body;
  const Parameter exact = draw(uniform(9));
  const ops::UpdateRule rule{.larc = ops::Larc{0.02, true}};
  Subject subject(body, {exact}, rule);
  REQUIRE(subject.step(0));
  expect_step(exact, rule, 0, 1, 1);
  compare_steps(subject.parameters[0], exact);
}

TEST_CASE("shards step like the whole tensor, and one rank's overflow stops them all") {
  const EachBody body;
  const ops::UpdateRule rule{.larc = ops::Larc{}, .max_gradient_norm = 0.5};
  const Parameter replicated = draw(uniform(9));
  const Parameter whole = draw(uniform({2, 5}));
  const auto shard_for = [&](int rank) {  // The first is empty.
    const auto rows = dist::Share::of(2, rank, 3);
    const auto cut = [&](const at::Tensor& all) { return all.narrow(0, rows.begin, rows.count); };
    return Parameter{cut(whole.weight),
                     cut(whole.gradient),
                     cut(whole.first_moment),
                     cut(whole.second_moment),
                     1,
                     whole.weight_decay,
                     true,
                     true};
  };
  std::vector<std::vector<Parameter>> results(3);
  std::vector<std::vector<bool>> verdicts(3);
  const int collectives = on_ranks(3, [&](const dist::Group& group) {
    const int rank = group.rank();
    Subject subject(body, {replicated, shard_for(rank)}, rule);
    verdicts[rank].push_back(subject.step(0.1, {}, 1, group));
    verdicts[rank].push_back(subject.step(0.1, {}, rank == 0 ? NAN : 1, group));
    if (rank == 2) subject.parameters[1].gradient.fill_(INFINITY);
    verdicts[rank].push_back(subject.step(0.1, {}, 1, group));
    verdicts[rank].push_back(subject.step(0.1, {false, true}, NAN, group));
    results[rank] = subject.parameters;
  });
  CHECK(collectives == 3);

  const double total = std::hypot(norm(replicated.gradient), norm(whole.gradient)) / loss_scale;
  for (const Parameter& p : {replicated, whole}) expect_step(p, rule, 0.1, 0.5 / (total + 1e-6), 1);
  for (int rank = 0; rank < 3; ++rank) {
    CHECK(verdicts[rank] == std::vector{true, false, false, false});
    compare_steps(results[rank][0], replicated);
    compare_steps(results[rank][1], shard_for(rank));
  }
}

}  // namespace swav::test

#include "optim/optimiser.h"

#include <cmath>

#include <ATen/ops/full.h>
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "config/reader.h"
#include "optim/loss_scale.h"

namespace swav::optim {
namespace {

using Catch::Approx;

struct Values {
  double matrix;
  double bias;
};

// Two one-element parameters that start at 2, after steps at rate 0.1 with a gradient of 0.5.
Values train(std::string_view yaml, int steps = 1, std::string_view frozen = "") {
  Options options;
  config::read_yaml(yaml, [&](config::Section section) { options.read(section); });
  State state;
  const at::Tensor matrix = state.add({"head.weight", at::full({1, 1}, 2.0).requires_grad_()});
  const at::Tensor bias = state.add({"head.bias", at::full({1}, 2.0).requires_grad_()});
  const dist::World world;
  Optimiser optimiser(options, state, world, {});
  for (int step = 0; step < steps; ++step) {
    optimiser.gradients().zero();
    matrix.add(bias).mul(0.5).sum().backward();
    optimiser.gradients().finish();
    optimiser.step(
        0.1, [&](std::string_view name) { return name == frozen; }, at::full({}, 1.0),
        at::full({}, 0.0));
  }
  return {matrix.item<double>(), bias.item<double>()};
}

}  // namespace

TEST_CASE("SGD takes the steps worked out by hand") {
  // The buffer is 0.5, then 0.95.
  CHECK(train("{larc: null, weight_decay: 0}", 2).matrix == Approx(2 - 0.05 - 0.095));
  CHECK(train("{larc: null, weight_decay: 0, nesterov: true}").matrix == Approx(2 - 0.1 * 0.95));
  CHECK(train("{larc: null, weight_decay: 0.25}").matrix == Approx(2 - 0.1 * 1.0));
}

TEST_CASE("LARC makes a step a share of the weight, or at most the plain one") {
  CHECK(train("{larc: {trust: 0.5}, weight_decay: 0}").matrix == Approx(2 - 0.1 * 0.5 * 2));
  CHECK(train("{larc: {trust: 0.5, clip: true}, weight_decay: 0}").matrix == Approx(2 - 0.05));
  CHECK(train("{larc: {trust: 0.01, clip: true}, weight_decay: 0}").matrix == Approx(2 - 0.01 * 2));
}

TEST_CASE(
    "Adam's steps on a constant gradient are the learning rate, and AdamW decays beside them") {
  CHECK(train("{name: adam, larc: null, weight_decay: 0}", 3).matrix == Approx(1.7));
  CHECK(train("{name: adam, larc: null, weight_decay: 0.5}").matrix == Approx(1.9));
  CHECK(train("{name: adamw, larc: null, weight_decay: 0.5}").matrix == Approx(2 * 0.95 - 0.1));
  CHECK(train("{name: adam, eps: 0.5, larc: {trust: 0.75}, weight_decay: 0}").matrix ==
        Approx(2 - 0.1 * 1.5 / (1.5 + 0.5)));
}

TEST_CASE("biases can be left out of weight decay and, separately, out of LARC") {
  const Values no_decay = train("{larc: null, weight_decay: 0.25, decay_norm_and_bias: false}");
  CHECK(no_decay.matrix == Approx(1.9));
  CHECK(no_decay.bias == Approx(1.95));
  const Values no_larc = train("{larc: {trust: 0.01, norm_and_bias: false}, weight_decay: 0.25}");
  CHECK(no_larc.matrix == Approx(1.998));
  CHECK(no_larc.bias == Approx(1.9));
}

TEST_CASE("the longest prefix gives the multiplier") {
  const Values values =
      train("{larc: null, weight_decay: 0, lr_multipliers: {head: 2, head.b: 10}}");
  CHECK(values.matrix == Approx(1.9));
  CHECK(values.bias == Approx(1.5));
}

TEST_CASE("clipping scales all gradients by their joint norm") {
  CHECK(train("{larc: null, weight_decay: 0, clip_gradients: 0.1}").matrix ==
        Approx(2 - 0.01 / std::sqrt(2)));
}

TEST_CASE("a frozen parameter does not even decay") {
  const Values values = train("{weight_decay: 0.5}", 2, "head.weight");
  CHECK(values.matrix == 2);
  CHECK(values.bias < 2);
}

TEST_CASE("fp16's loss scale halves on overflow, doubles after 2,000 clean steps, and stops at 1") {
  State state;
  LossScale scale(state, at::kCPU, at::kHalf, std::nullopt);
  const auto update = [&](bool accepted, int times) {
    bool fell = false;
    for (int i = 0; i < times; ++i)
      fell = scale.update(at::full({}, accepted, at::kBool)).item<bool>();
    return std::pair(scale.value().item<double>(), fell);
  };
  CHECK(update(true, 1999) == std::pair(65536.0, false));
  CHECK(update(false, 1) == std::pair(32768.0, true));
  CHECK(update(true, 1999) == std::pair(32768.0, false));
  CHECK(update(true, 1) == std::pair(65536.0, false));
  CHECK(update(false, 17) == std::pair(1.0, false));
  CHECK(state.find("loss_scale.value"));
}

TEST_CASE("a fixed loss scale stays, and other types have none") {
  State state;
  LossScale fixed(state, at::kCPU, at::kHalf, 128);
  CHECK(!fixed.update(at::full({}, false, at::kBool)).item<bool>());
  CHECK(fixed.value().item<double>() == 128);
  CHECK(LossScale(state, at::kCPU, at::kBFloat16, 128).value().item<double>() == 1);
}

}  // namespace swav::optim

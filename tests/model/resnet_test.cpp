#include <cmath>

#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "ops/backend.h"
#include "tests/support/models.h"
#include "tests/support/tensors.h"

namespace swav::model {
namespace {

using test::make_model;

at::Tensor images(int64_t count, int64_t size) {
  at::manual_seed(1);
  return at::randn({count, 3, size, size}).contiguous(at::MemoryFormat::ChannelsLast);
}

}  // namespace

TEST_CASE("each architecture has its published number of parameters") {
  // torchvision's counts less the classifier; the wide ones' are the SwAV paper's 94M, 375M and
  // 586M.
  const auto [arch, parameters, features] = GENERATE(table<std::string, int64_t, int64_t>({
      {"resnet10", 4'905'792, 512},
      {"resnet18", 11'176'512, 512},
      {"resnet34", 21'284'672, 512},
      {"resnet50", 23'508'032, 2048},
      {"resnet101", 42'500'160, 2048},
      {"resnet152", 58'143'808, 2048},
      {"resnet50w2", 93'907'072, 4096},
      {"resnet50w4", 375'378'176, 8192},
      {"resnet50w5", 586'450'240, 10240},
  }));
  const Model model = make_model("arch: " + arch, at::kMeta);
  CHECK(model.parameter_count() == parameters);
  CHECK(model.backbone->features() == features);
}

TEST_CASE("tensors have torchvision's and the original SwAV's names") {
  const auto [yaml, last] = GENERATE(table<std::string, std::string>({
      {"{}", "projection_head.3.bias"},
      {"head_batch_norm: false", "projection_head.2.bias"},
      {"hidden_dim: 0", "projection_head.bias"},
  }));
  Model model = make_model(yaml, at::kMeta);
  const State& state = model.state;
  CHECK(state.entries().size() == 318);
  CHECK(state.find("layer2.0.downsample.0.weight")->tensor.sizes().vec() ==
        std::vector<int64_t>{512, 256, 1, 1});
  CHECK(state.find("layer4.2.bn3.num_batches_tracked"));

  model.attach_projection();
  CHECK(state.entries().back().name == last);
}

TEST_CASE("each stem and norm trains, and evaluation changes nothing") {
  const std::string stem = GENERATE("imagenet", "imagenet_no_pool", "small", "small_pool");
  const std::string norm = GENERATE("batch", "group", "frozen");
  const Model model = make_model(
      fmt::format("{{arch: resnet10, width: 4, stem: {}, norm: {}}}", stem, norm), at::kCPU);
  const State& state = model.state;
  const auto batches_tracked = [&] {
    return norm == "group" ? 0 : state.find("bn1.num_batches_tracked")->tensor.item<int64_t>();
  };
  for (const nn::Mode mode : {nn::Mode::evaluate, nn::Mode::recompute}) {
    nn::Pass pass(mode, at::kFloat);
    (*model.backbone)(images(3, 33), pass, Want::pooled);
  }
  CHECK(batches_tracked() == 0);

  nn::Pass pass(nn::Mode::train, at::kFloat);
  const at::Tensor features = (*model.backbone)(images(3, 33), pass, Want::pooled).pooled;
  CHECK(features.sizes().vec() == std::vector<int64_t>{3, 32});
  features.square().sum().backward();
  CHECK(state.find("conv1.weight")->tensor.grad().abs().sum().item<double>() > 0);
  CHECK(state.find("bn1.weight")->tensor.grad().defined() == (norm != "frozen"));
  CHECK(batches_tracked() == (norm == "batch" ? 1 : 0));
}

TEST_CASE("bottlenecks on the kernels give the reference's features and gradients") {
  const nn::Mode mode = GENERATE(nn::Mode::recompute, nn::Mode::evaluate);
  const auto run = [&](ops::BodyOverride::Body body) {
    const ops::BodyOverride override_body(body);
    const c10::AutoGradMode gradients(mode != nn::Mode::evaluate);
    const Model model = make_model("{arch: resnet50, width: 16}", at::kCPU);
    nn::Pass pass(mode, at::kFloat);
    // The first stage alone, since each ReLU that flips on a rounding changes the gradients.
    const at::Tensor map = (*model.backbone)(images(2, 33), pass, Want::maps).maps[0];
    std::vector results = {map};
    if (mode == nn::Mode::evaluate) return results;
    map.square().sum().backward();
    for (const State::Entry& entry : model.state.entries()) {
      if (entry.tensor.grad().defined()) results.push_back(entry.tensor.grad());
    }
    return results;
  };
  const std::vector<at::Tensor> got = run(ops::BodyOverride::on_fused);
  const std::vector<at::Tensor> want = run(ops::BodyOverride::on_reference);
  REQUIRE(got.size() == (mode == nn::Mode::evaluate ? 1 : 34));
  for (size_t i = 0; i < got.size(); ++i) CHECK(test::relative_error(got[i], want.at(i)) < 2e-4);
}

TEST_CASE("a ResNet's maps are its stages, and the last is what is pooled") {
  const Model model = make_model("{arch: resnet10, width: 4}", at::kCPU);
  nn::Pass pass(nn::Mode::evaluate, at::kFloat);
  const Features features = (*model.backbone)(images(2, 64), pass, Want::maps);
  REQUIRE(features.maps.size() == 4);
  CHECK(features.maps[0].sizes().vec() == std::vector<int64_t>{2, 4, 16, 16});
  CHECK(features.maps[3].sizes().vec() == std::vector<int64_t>{2, 32, 2, 2});
  CHECK(test::max_error(features.maps[3].mean({2, 3}), features.pooled) < 1e-6);
  CHECK((*model.backbone)(images(2, 64), pass, Want::pooled).maps.empty());
}

TEST_CASE("a tensor knows its part and its kind") {
  Model model = make_model("arch: resnet10", at::kMeta);
  model.attach_projection({{"prototypes.weight", 5}});
  const auto is = [&](const char* name, State::Part part, State::Kind kind) {
    return model.state.find(name)->part == part && model.state.find(name)->kind == kind;
  };
  CHECK(is("conv1.weight", State::Part::backbone, State::Kind::hidden));
  CHECK(is("bn1.weight", State::Part::backbone, State::Kind::other));
  CHECK(is("projection_head.3.weight", State::Part::head, State::Kind::hidden));
  CHECK(is("projection_head.3.bias", State::Part::head, State::Kind::other));
  CHECK(is("prototypes.weight", State::Part::head, State::Kind::output));
}

TEST_CASE("first weights depend on the seed and the name alone") {
  const auto weight = [](uint64_t seed, const std::string& arch) {
    return make_model("width: 16\narch: " + arch, at::kCPU, seed)
        .state.find("layer4.0.conv2.weight")
        ->tensor;
  };
  CHECK(test::max_error(weight(1, "resnet10"), weight(1, "resnet18")) == 0);
  CHECK(test::max_error(weight(1, "resnet10"), weight(2, "resnet10")) > 0.01);
  const double he_std = std::sqrt(2.0 / (128 * 9));
  CHECK(std::abs(weight(1, "resnet10").std().item<double>() / he_std - 1) < 0.01);
}

}  // namespace swav::model

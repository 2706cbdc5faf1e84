#include <regex>

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/GradMode.h>
#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "export/export.h"
#include "quantise/int8_backbone.h"
#include "tests/commands/commands.h"
#include "tests/support/models.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// The number that the pattern's group matches in an export's report.
double reported(const std::string& report, const std::string& pattern) {
  std::smatch match;
  CAPTURE(report, pattern);
  REQUIRE(std::regex_search(report, match, std::regex(pattern)));
  return std::stod(match[1]);
}

at::Tensor normal_maps(at::IntArrayRef sizes) {
  return at::empty(sizes, at::kFloat, at::MemoryFormat::ChannelsLast)
      .normal_(0, 1, at::detail::createCPUGenerator(sizes[0]));
}

}  // namespace

TEST_CASE("the graph of every family, replayed, gives its features and maps") {
  const c10::NoGradGuard no_gradients;
  for (const model::Family& family : model::families()) {
    std::string keys = "arch: " + family.architectures.front();
    if (family.has_key("width")) keys += "\nwidth: 8\nnorm: group\nnorm_groups: 2";
    if (family.has_key("embed_dim")) keys += "\nembed_dim: 24\nheads: 2\ndepth: 2";
    if (family.has_key("padding")) keys += "\npadding: same";
    CAPTURE(keys);
    model::Model model = make_model(keys, at::kCPU);
    const at::Tensor input = normal_maps({2, 3, 48, 48});
    nn::Pass pass(nn::Mode::evaluate, at::kFloat);
    const model::Features want = (*model.backbone)(input, pass, model::Want::maps);
    const quantise::Int8Backbone replayed(model, std::array{input});
    const model::Features got = replayed(input, pass, model::Want::maps);
    CHECK(relative_error(got.pooled, want.pooled) < 1e-4);
    REQUIRE(got.maps.size() == want.maps.size());
    for (size_t i = 0; i < want.maps.size(); ++i)
      CHECK(relative_error(got.maps[i], want.maps[i]) < 1e-4);
  }
}

TEST_CASE("an int8 layer survives a huge channel, a dead filter and a large mean") {
  const bool is_linear = GENERATE(false, true);
  CAPTURE(is_linear);
  const at::Tensor x = normal_maps({50, 16, 4, 4});
  at::Tensor weight = normal_maps({8, 16, 1, 1});
  const at::Tensor bias = weight.new_ones({8});
  weight[3].zero_();
  nn::Graph::Step step{
      "conv2d", {}, {{"stride", 1}, {"padding", 0}, {"dilation", 1}, {"groups", 1}}};
  if (is_linear) {
    step = {"linear"};
    x.select(1, 0).mul_(100);  // Unsmoothed, it would leave the others three levels.
    weight.select(1, 0).div_(100);
    weight = weight.flatten(1);
  } else {
    x.add_(50);  // Uncorrected, rounding the weight would shift an output by about 2.
  }
  const at::Tensor input = is_linear ? x.movedim(1, -1) : x;
  quantise::ChannelStatistics seen;
  seen.include(input, is_linear ? -1 : 1);
  const at::Tensor error = quantise::Int8Layer(step, weight, bias, seen)(input).tensor().sub(
      nn::apply(step, {input, weight, bias}).tensor());
  CHECK(error.abs().max().item<double>() < 0.5);
  CHECK(error.select(is_linear ? -1 : 1, 3).abs().max().item<double>() < 1e-5);
}

TEST_CASE("an int8 export of every task is scored as eval does, beside float32") {
  const std::string name = GENERATE("regression", "multilabel", "deeplab", "ssd", "anchor_free");
  CAPTURE(name);
  const TinyRun tiny;
  const TinyTask task(tiny, name);
  const fs::path source = tiny.train("run", task.arguments + Arguments{"train.length=4steps"});
  const Outcome outcome = run(swav_train(Arguments{"export", source, "-o", tiny / "model.onnx",
                                                   "--int8", tiny.images(), "--min-r2", "0.5"} +
                                         task.test));
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  const double want =
      json_number(succeed(Arguments{"eval", source, "--json"} + task.test).out, task.metric);
  CHECK(reported(outcome.out, '\n' + task.metric + " +(\\S+)") == Catch::Approx(want).margin(0.01));
  CHECK(reported(outcome.out, '\n' + task.metric + " +\\S+ +(\\S+)") ==
        Catch::Approx(want).margin(10));
  CHECK_THAT(read_file(tiny / "model.onnx"), ContainsSubstring("QuantizeLinear"));
}

TEST_CASE("a stricter R² leaves more layers in float32, and no score comes from the cache") {
  const TinyRun tiny;
  const fs::path source = tiny / "classifier.safetensors";
  succeed({"fit", tiny.train("run"), tiny.images(), "-o", source, "--pooling", "mean"});
  const Arguments scoring{"eval", source, "--test", tiny.test_images(), "--json"};
  const std::string before = succeed(scoring).out;
  const auto report_for = [&](double least) {
    return run(swav_train({"export", source, "-o", tiny / "model.onnx", "--int8", tiny.images(),
                           "--min-r2", fmt::to_string(least), "--test", tiny.test_images()}))
        .out;
  };
  const std::string loose = report_for(0);
  const double r2 = reported(loose, "R² of (\\S+)");
  CHECK(reported(loose, "^(\\d+) of") == reported(loose, "backbone's (\\d+)"));
  CHECK(reported(loose, "classifier_loss +(\\S+)") !=
        reported(loose, "classifier_loss +\\S+ +(\\S+)"));
  CHECK(succeed(scoring).out == before);

  const std::string strict = report_for(1 - (1 - r2) / 4);
  CHECK(reported(strict, "^(\\d+) of") < reported(loose, "^(\\d+) of"));
  CHECK(reported(strict, "R² of (\\S+)") > r2);
}

TEST_CASE("an int8 export refuses what it cannot calibrate on, and writes nothing") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const auto refusal = [&](const fs::path& images, const std::string& file = "model.onnx") {
    const std::string said = refuse({"export", source, "-o", tiny / file, "--int8", images});
    CHECK(!fs::exists(tiny / file));
    return said;
  };
  CHECK_THAT(refusal(tiny.images(), "model.pth"), ContainsSubstring("ends in .onnx"));
  const std::string picture = read_file(dataset::ImageSet::open(tiny.images()).file(0));
  for (int i = 0; i < 16; ++i)
    tiny.scratch().write(fmt::format("few/{}.png", i), i == 0 ? picture.substr(0, 60) : picture);
  CHECK_THAT(refusal(tiny / "few"),
             ContainsSubstring("leaving out 0.png") && ContainsSubstring("has 15 readable"));
  tiny.scratch().write("few/0.png", picture);
  CHECK_THAT(refusal(tiny / "few"), ContainsSubstring("images that differ more"));
}

}  // namespace swav::test

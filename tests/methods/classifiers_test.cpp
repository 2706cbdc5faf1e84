#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "config/reader.h"
#include "device/feed.h"
#include "methods/registry.h"
#include "tasks/classification/heads.h"
#include "tests/support/models.h"
#include "tests/support/tensors.h"
#include "tests/support/thread_ranks.h"

namespace swav::tasks {
namespace {

using test::relative_error;

constexpr int64_t images = 6;
constexpr int64_t crops = 2;
constexpr int64_t feature_count = 8;
constexpr uint64_t seed = 3;
constexpr int64_t step = 4;

at::Tensor batch() {
  return at::arange(images * crops * feature_count, at::kFloat)
      .square()
      .sin()
      .view({images, crops, -1});
}

std::vector<int64_t> labels_among(int64_t classes) {
  return {classes - 1, 0, 1, classes - 1, classes / 2, 0};
}

ClassifierOptions options_of(const std::string& yaml) {
  ClassifierOptions options;
  config::read_yaml(yaml, [&](config::Section section) {
    std::string head = "linear";
    section.read("head", head, "");
    options.read(section, head);
  });
  return options;
}

model::Model narrow_model() {
  return test::make_model("{arch: resnet10, width: 1, hidden_dim: 0, feature_dim: 7}", at::kCPU,
                          seed);
}

// As training has them: the mean over the ranks, with sharded tensors joined.
struct Result {
  at::Tensor loss;
  at::Tensor features_gradient;
  std::map<std::string, at::Tensor> weights;
  std::map<std::string, at::Tensor> gradients;
};

Result run_head(const ClassifierOptions& options, int64_t classes, int ranks) {
  const std::vector<int64_t> labels = labels_among(classes);
  std::vector<State> states(ranks);
  std::vector<at::Tensor> losses(ranks);
  std::vector<at::Tensor> gradients(ranks);
  test::on_thread_ranks(ranks, [&](const dist::Group& group) {
    const int rank = group.rank();
    model::Model model = narrow_model();
    const TrainableClassifier& head = *attach_classifier(
        model, options, {.classes = std::vector<std::string>(classes)}, seed, group, group);
    const dist::Share own = dist::Share::of(images, group);
    const at::Tensor features = batch().narrow(0, own.begin, own.count).clone().requires_grad_();
    nn::Pass pass(nn::Mode::train, at::kFloat);
    losses[rank] = head.loss(features, std::span(labels).subspan(own.begin, own.count), step, pass);
    losses[rank].backward();
    gradients[rank] = features.grad();
    states[rank] = model.state;
  });

  Result result{at::stack(losses).mean(), at::cat(gradients).div(ranks)};
  for (const State::Entry& entry : states[0].entries()) {
    if (entry.part != State::Part::head) continue;
    std::vector<at::Tensor> weights;
    std::vector<at::Tensor> parts;
    for (const State& state : states) {
      weights.push_back(state.find(entry.name)->tensor.detach());
      parts.push_back(state.find(entry.name)->tensor.grad());
    }
    result.weights[entry.name] = entry.sharding ? at::cat(weights) : weights[0];
    result.gradients[entry.name] =
        (entry.sharding ? at::cat(parts) : at::stack(parts).sum(0)).div(ranks);
  }
  return result;
}

using Weights = std::map<std::string, at::Tensor>;

// Compares with `logits(rows, weights, targets)` under ATen's cross-entropy, unsharded in float64.
void check_against(
    const Result& result, const std::vector<int64_t>& labels, double smoothing,
    const std::function<at::Tensor(const at::Tensor&, Weights&, const at::Tensor&)>& logits) {
  const at::Tensor features = batch().to(at::kDouble).requires_grad_();
  Weights weights = result.weights;
  for (auto& [name, tensor] : weights) tensor = tensor.to(at::kDouble).requires_grad_();
  const at::Tensor targets = device::upload(labels, at::kCPU).repeat_interleave(crops);
  const at::Tensor loss = at::cross_entropy_loss(logits(features.flatten(0, 1), weights, targets),
                                                 targets, {}, at::Reduction::Mean, -100, smoothing);
  loss.backward();
  CHECK(relative_error(result.loss, loss) < 1e-5);
  CHECK(relative_error(result.features_gradient, features.grad()) < 1e-4);
  for (const auto& [name, tensor] : weights) {
    INFO(name);
    CHECK(relative_error(result.gradients.at(name), tensor.grad()) < 1e-4);
  }
}

}  // namespace

TEST_CASE("the sharded head's loss and gradients equal an unsharded float64 reference") {
  struct Case {
    std::string yaml;
    double m1, m2, m3;
  };
  const Case given = GENERATE(
      Case{"{head: arcface}", 1, 0.5, 0}, Case{"{head: cosface, scale: 30}", 1, 0, 0.35},
      Case{"{head: arcface, m1: 1.35, m2: 0.3, m3: 0.2, label_smoothing: 0.1}", 1.35, 0.3, 0.2},
      Case{"{head: arcface, sample_classes: 0.01, label_smoothing: 0.2, scale: 8}", 1, 0.5, 0});
  const int64_t classes = GENERATE(2, 11, 2500);  // Of 2, one rank of three has none.
  const int ranks = GENERATE(1, 2, 3);
  CAPTURE(given.yaml, classes, ranks);
  const ClassifierOptions options = options_of(given.yaml);
  const Result result = run_head(options, classes, ranks);

  std::vector<int64_t> labels = labels_among(classes);
  const std::vector<int64_t> kept =
      sample_classes(labels, classes, options.sample_classes, seed, step);
  for (int64_t& label : labels) label = std::ranges::find(kept, label) - kept.begin();
  const auto logits = [&](const at::Tensor& rows, Weights& weights, const at::Tensor& targets) {
    const at::Tensor embeddings =
        at::linear(rows, weights["projection_head.weight"], weights["projection_head.bias"]);
    const at::Tensor centres =
        weights["class_centres.weight"].index_select(0, device::upload(kept, at::kCPU));
    const at::Tensor cosines =
        embeddings.mm(centres.t()).div(embeddings.norm(2, {1}).outer(centres.norm(2, {1})));
    const at::Tensor is_true = at::arange(std::ssize(kept)).eq(targets.unsqueeze(1));
    return at::where(is_true, cosines.acos().mul(given.m1).add(given.m2).cos().sub(given.m3),
                     cosines)
        .mul(options.scale);
  };
  check_against(result, labels, options.label_smoothing, logits);
  CHECK(result.weights.at("class_centres.weight")
            .equal(run_head(options, classes, 1).weights.at("class_centres.weight")));
}

TEST_CASE("the linear head's loss is cross-entropy with label smoothing") {
  const Result result = run_head(options_of("{label_smoothing: 0.1}"), 5, GENERATE(1, 2));
  check_against(result, labels_among(5), 0.1,
                [](const at::Tensor& rows, Weights& weights, const at::Tensor&) {
                  return at::linear(rows, weights["fc.weight"], weights["fc.bias"]);
                });
}

TEST_CASE("a linear head can start as in the paper's linear protocol") {
  const Result result = run_head(options_of("{classifier_std: 0.01}"), 1000, 1);
  CHECK(std::abs(result.weights.at("fc.weight").std().item<double>() - 0.01) < 5e-4);
  CHECK(!result.weights.at("fc.bias").any().item<bool>());
}

TEST_CASE("sampled classes hold the batch's own, and differ from step to step") {
  const std::vector<int64_t> labels = {7, 7, 500, 999};
  const std::vector<int64_t> sampled = sample_classes(labels, 1000, 0.1, seed, step);
  CHECK(sampled.size() == 100);
  CHECK(std::ranges::adjacent_find(sampled, std::greater_equal()) == sampled.end());
  CHECK(std::ranges::includes(sampled, std::vector<int64_t>{7, 500, 999}));
  CHECK(sampled != sample_classes(labels, 1000, 0.1, seed, step + 1));
  CHECK(sample_classes(labels, 1000, 0.001, seed, step) == std::vector<int64_t>{7, 500, 999});
}

TEST_CASE("class names of any bytes come back unchanged") {
  const std::vector<std::string> names = {"two\nlines", "50%25", "caf\xe9", "猫"};
  model::Model trained = narrow_model();
  weights::Weights weights{.metadata =
                               attach_classifier(trained, {}, {.classes = names})->metadata()};
  weights.tensors["fc.weight"] = trained.state.find("fc.weight")->tensor;
  model::Model loaded = narrow_model();
  recognise_classifier(weights, loaded);
  CHECK(loaded.head->outputs.classes == names);
}

}  // namespace swav::tasks

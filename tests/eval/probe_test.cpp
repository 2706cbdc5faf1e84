#include "eval/probe.h"

#include <array>
#include <numeric>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <catch2/catch_test_macros.hpp>

#include "eval/few_shot.h"

namespace swav::eval {
namespace {

// The class is the largest of the first eight features. They are tiny beside the other eight, and
// one more feature is constant.
Labelled draw(int64_t images, uint64_t seed) {
  const at::Tensor features =
      at::empty({images, 17}).normal_(0, 1, at::detail::createCPUGenerator(seed));
  const at::Tensor labels = features.narrow(1, 0, 8).argmax(1);
  features.narrow(1, 8, 8).mul_(30).add_(100);
  features.select(1, 16).fill_(5);
  return {features, labels};
}

}  // namespace

TEST_CASE("the probe finds a linear rule that kNN cannot see") {
  const dist::World alone;
  const Labelled train = draw(9000, 1);
  const Labelled test = draw(500, 2);
  CHECK(weighted_knn(train, test, 8, {}, alone).top1 < 30);
  const Accuracy accuracy = linear_probe(train, test, 8, alone);
  CHECK(accuracy.top1 > 95);
  CHECK(accuracy.top5 == 100);
}

TEST_CASE("the probe scores about chance on labels that mean nothing") {
  const Labelled train{draw(500, 1).features, draw(500, 3).labels};
  const Accuracy accuracy = linear_probe(train, draw(2000, 2), 8, dist::World());
  CHECK(accuracy.top1 < 25);
  CHECK(accuracy.top5 > accuracy.top1 + 30);
}

TEST_CASE("a fitted classifier does not give up a rare class") {
  const at::Tensor labels = at::arange(1000).remainder(25).eq(0).to(at::kLong);
  const at::Tensor features = at::empty({1000, 4})
                                  .normal_(0, 1, at::detail::createCPUGenerator(1))
                                  .add(labels.unsqueeze(1), 0.8);
  std::vector<int64_t> groups(1000);
  std::iota(groups.begin(), groups.end(), 0);
  const FittedClassifier fitted = fit_classifier({features, labels}, 2, groups);
  std::array<int, 2> right{};
  for (int row = 0; row < 1000; ++row) {
    const int label = row % 25 == 0;
    right.at(label) += fitted.guesses[row] == label;
  }
  CHECK(right[0] > 0.8 * 960);
  CHECK(right[1] > 0.4 * 40);
}

}  // namespace swav::eval

#include "eval/neighbours.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/tensor.h>
#include <catch2/catch_test_macros.hpp>

#include "eval/few_shot.h"
#include "eval/shortlists.h"
#include "eval/spreading.h"
#include "tests/support/tensors.h"

namespace swav::eval {
namespace {

at::Tensor gaussian(int64_t rows, int64_t columns, uint64_t seed) {
  return at::empty({rows, columns}).normal_(0, 1, at::detail::createCPUGenerator(seed));
}

// Its variance falls from axis to axis, as that of features does.
at::Tensor cloud(int64_t rows, int64_t columns) {
  return gaussian(rows, columns, 1).div(at::arange(columns).add(4));
}

std::tuple<at::Tensor, at::Tensor> true_neighbours(const at::Tensor& points, int64_t count) {
  const at::Tensor doubles = points.to(at::kDouble);
  return at::cdist(doubles, doubles).fill_diagonal_(1e9).topk(count, 1, /*largest=*/false);
}

// Classes of these sizes, each drawn out along one axis by much more than they lie apart. The first
// rows are one of each.
Examples long_classes(const std::vector<int64_t>& sizes) {
  const int64_t classes = std::ssize(sizes);
  const at::Tensor labels =
      at::cat({at::arange(classes), at::repeat_interleave(at::tensor(sizes))});
  const at::Tensor features = gaussian(labels.size(0), 24, 2).mul(0.1).add(3);
  features.select(1, 0).add_(gaussian(labels.size(0), 1, 3).flatten().clamp(-1.5, 1.5));
  features.select(1, 0).slice(0, 0, classes).copy_(at::arange(classes).remainder(2).mul(2).add(2));
  features.scatter_add_(1, labels.add(1).unsqueeze(1), features.new_ones({labels.size(0), 1}));
  return {features, labels};
}

double worst_recall(const at::Tensor& guesses, const at::Tensor& labels) {
  const at::Tensor right = labels.bincount(guesses.eq(labels).to(at::kFloat));
  return right.div(labels.bincount()).min().item<double>();
}

}  // namespace

TEST_CASE("points that are read lazily are the rows that they stand for") {
  const at::Tensor matrix = test::ramp({3000, 700});
  const Points joined =
      Points(matrix)
          .subset({5, 2, 2999})
          .followed_by(Points(matrix).map([](const at::Tensor& rows) { return rows.neg(); }));
  const at::Tensor expected =
      at::cat({matrix.index_select(0, at::tensor({5, 2, 2999})), matrix.neg()});
  CHECK(joined.all().equal(expected));
  CHECK(joined.take(std::array<int64_t, 3>{7, 1, 3})
            .equal(expected.index_select(0, at::tensor({7, 1, 3}))));
  CHECK(joined.slice(3000, 100).equal(expected.slice(0, 3000)));
  CHECK(test::relative_error(joined.mean(), expected.mean(0)) < 1e-5);
  CHECK(Points(matrix).sample(40).select(1, 0).diff().gt(0).sum().item<int64_t>() == 39);
}

TEST_CASE("the neighbours of few points are exact") {
  const at::Tensor points = cloud(2500, 20);
  const auto [distances, rows] = true_neighbours(points, 7);
  const NeighbourGraph graph = NeighbourSearch{.count = 7}(points);
  CHECK(test::max_error(graph.distances, distances) < 1e-5);
  CHECK(graph.rows.ne(rows).sum().item<int64_t>() < 5);  // near ties
  CHECK_FALSE(graph.recall);
  CHECK(NeighbourSearch{.count = 7}(points.slice(0, 0, 3)).rows.sizes() == at::IntArrayRef{3, 2});
  CHECK(NeighbourSearch{.count = 7}(points.slice(0, 0, 1)).rows.sizes() == at::IntArrayRef{1, 0});
}

TEST_CASE("the approximate search reaches the recall that it is asked for, and reports its own") {
  const at::Tensor points = cloud(4000, 160);
  const at::Tensor rows = std::get<1>(true_neighbours(points, 10));
  for (const double wanted : {0.6, 0.96}) {
    const NeighbourGraph graph =
        NeighbourSearch{.count = 10, .wanted_recall = wanted, .most_exact = 0}(points);
    const double recall =
        graph.rows.unsqueeze(2).eq(rows.unsqueeze(1)).sum().item<double>() / rows.numel();
    CAPTURE(wanted, recall);
    CHECK(recall > wanted - 0.03);
    CHECK(recall < wanted + 0.15);
    CHECK(std::abs(graph.recall.value() - recall) < 0.03);
  }
}

TEST_CASE("the quickest search finds copies, also beside a crowd of them") {
  const at::Tensor originals = cloud(3000, 40);
  const at::Tensor points =
      at::cat({originals, originals.slice(0, 0, 200).add(gaussian(200, 40, 4), 1e-3),
               originals[999].expand({3000, -1})});
  const NeighbourGraph graph =
      NeighbourSearch{.count = 3, .wanted_recall = 0, .most_exact = 0}(points);
  CHECK(graph.rows.slice(0, 3000, 3200).select(1, 0).equal(at::arange(200)));
  CHECK(graph.distances.slice(0, 3200).max().item<double>() == 0);
  CHECK_FALSE(graph.rows.eq(at::arange(6200).unsqueeze(1)).any().item<bool>());
}

TEST_CASE("labels spread through classes of any size, where the labels alone mislead") {
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{300, 300, 300}, {900, 200, 50}}) {
    const Examples all = long_classes(sizes);
    const Examples few = all.subset(numbers_below(3));
    CAPTURE(sizes);
    CHECK(worst_recall(spread_labels(all.features, few.labels), all.labels) > 0.97);
    CHECK(worst_recall(fit_with_penalty(few, 3, 10).probabilities(all.features.all()).argmax(1),
                       all.labels) < 0.9);
  }
}

TEST_CASE(
    "spreading keeps the labels that it is given, and survives points that are all the same") {
  const at::Tensor labels = at::tensor(std::vector<int64_t>{4, 1, 4});
  for (const at::Tensor& points : {cloud(4, 8), cloud(1, 8).expand({30, -1}).contiguous()}) {
    const at::Tensor spread = spread_labels(points, labels);
    CHECK(spread.slice(0, 0, 3).equal(labels));
    CHECK(spread.eq(1).logical_or(spread.eq(4)).all().item<bool>());
  }
}

TEST_CASE("with two labels a class, cross-validation does not score below chance") {
  const at::Tensor labels = at::arange(200).remainder(100);
  const FittedClassifier fitted =
      fit_classifier({gaussian(100, 64, 5).repeat({2, 1}).add(gaussian(200, 64, 6), 1.3), labels},
                     100, numbers_below(200));
  // The nearer of a class's two finds the other about half of the time.
  CHECK(at::tensor(fitted.guesses).eq(labels).sum().item<int64_t>() > 80);
}

}  // namespace swav::eval

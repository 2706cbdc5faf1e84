#include "eval/kmeans.h"

#include <numeric>

#include <ATen/Context.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "model/head.h"
#include "tests/support/tensors.h"

namespace swav::eval {
namespace {

constexpr int64_t dimensions = 5;
using Point = std::array<double, dimensions>;

double dot(const Point& a, const Point& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Lloyd's algorithm on the sphere, in plain loops.
std::vector<int64_t> reference(const std::vector<Point>& points, const std::vector<int64_t>& first,
                               int rounds) {
  std::vector<Point> centroids;
  centroids.reserve(first.size());
  for (const int64_t index : first) centroids.push_back(points[index]);
  std::vector<int64_t> nearest(points.size());
  for (int round = 0; round <= rounds; ++round) {
    std::vector<Point> sums(centroids.size());
    for (size_t i = 0; i < points.size(); ++i) {
      const auto similarity = [&](const Point& centroid) { return dot(centroid, points[i]); };
      nearest[i] = std::ranges::max_element(centroids, {}, similarity) - centroids.begin();
      for (int d = 0; d < dimensions; ++d) sums[nearest[i]][d] += points[i][d];
    }
    for (size_t k = 0; k < sums.size(); ++k) {
      const double length = std::sqrt(dot(sums[k], sums[k]));
      for (int d = 0; d < dimensions && length > 0; ++d) centroids[k][d] = sums[k][d] / length;
    }
  }
  return nearest;
}

}  // namespace

TEST_CASE("k-means matches a plain reference, whatever the tile") {
  constexpr int64_t count = 301;
  at::manual_seed(GENERATE(1, 2));
  const at::Tensor points = nn::unit_length(at::randn({count, dimensions}));
  std::vector<Point> plain(count);
  for (int64_t i = 0; i < count * dimensions; ++i)
    plain[i / dimensions][i % dimensions] = points.data_ptr<float>()[i];

  const Random random(7, Purpose::clustering);
  const KMeans kmeans{.clusters = 9, .rounds = 6, .tile_scores = GENERATE(1, 9 * 32, 1 << 20)};
  const Clustering result = kmeans(points, count, random, dist::World());
  const int64_t* got = result.assignments.data_ptr<int64_t>();
  CHECK(std::vector(got, got + count) == reference(plain, Random(random).distinct(9, count), 6));
  CHECK(result.empty_clusters == 0);
}

TEST_CASE("empty clusters keep their centroids and are counted") {
  const at::Tensor identical = nn::unit_length(at::ones({20, dimensions}));
  const Clustering result =
      KMeans{.clusters = 4}(identical, 20, Random(1, Purpose::clustering), dist::World());
  CHECK(result.empty_clusters == 3);
  CHECK(test::max_error(result.centroids, identical.narrow(0, 0, 4)) < 1e-6);
}

}  // namespace swav::eval

#include "eval/kmeans.h"

#include <algorithm>

#include <ATen/ops/bincount.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include "device/feed.h"
#include "nn/value.h"

namespace swav::eval {
namespace {

constexpr int64_t tiles_between_stop_checks = 32;

at::Tensor first_centroids(const at::Tensor& points, dist::Share share,
                           const std::vector<int64_t>& chosen, const dist::Group& ranks) {
  std::vector<int64_t> clusters;
  std::vector<int64_t> rows;
  for (int64_t cluster = 0; cluster < std::ssize(chosen); ++cluster) {
    if (!share.contains(chosen[cluster])) continue;
    clusters.push_back(cluster);
    rows.push_back(chosen[cluster] - share.begin);
  }
  at::Tensor centroids = at::zeros({std::ssize(chosen), points.size(1)}, points.options());
  centroids.index_copy_(0, device::upload(clusters, points.device()),
                        points.index_select(0, device::upload(rows, points.device())));
  ranks.sum(centroids);
  return centroids;
}

}  // namespace

Clustering KMeans::operator()(const at::Tensor& points, int64_t total, Random random,
                              const dist::World& world) const {
  const c10::NoGradGuard no_gradients;
  const dist::Group& ranks = world.all();
  const dist::Share share = dist::Share::of(total, ranks);
  const int64_t largest_share = (total + ranks.size() - 1) / ranks.size();
  const int64_t tile = std::max<int64_t>(1, tile_scores / clusters);

  Clustering result{
      .centroids = first_centroids(points, share, random.distinct(clusters, total), ranks),
      .assignments = at::zeros({total}, points.options().dtype(at::kLong))};
  const at::Tensor own = result.assignments.narrow(0, share.begin, share.count);
  const auto assign = [&] {
    for (int64_t first = 0; first < largest_share; first += tile) {
      if (first / tile % tiles_between_stop_checks == 0) world.throw_if_stopped();
      const at::Tensor scores = points.slice(0, first, first + tile).mm(result.centroids.t());
      own.slice(0, first, first + tile).copy_(scores.argmax(1));
    }
  };
  for (int round = 0; round < rounds; ++round) {
    assign();
    const at::Tensor sums =
        at::zeros(result.centroids.sizes(), points.options()).index_add_(0, own, points);
    ranks.sum(sums);
    const at::Tensor has_members = sums.ne(0).any(1, /*keepdim=*/true);
    result.centroids = at::where(has_members, nn::unit_length(sums), result.centroids);
  }
  assign();
  ranks.sum(result.assignments);
  result.empty_clusters =
      at::bincount(result.assignments.cpu(), {}, clusters).eq(0).sum().item<int64_t>();
  return result;
}

}  // namespace swav::eval

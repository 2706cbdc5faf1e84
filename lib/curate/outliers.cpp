#include <ATen/ops/addmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/zeros.h>

#include "base/counter.h"
#include "base/random.h"
#include "curate/analysis.h"
#include "device/feed.h"

namespace swav::commands {
namespace {

constexpr int64_t most_references = 10'000;
constexpr int64_t isolation_neighbours = 10;
constexpr int64_t isolation_tile = 1024;

// The mean distance from each of `total` points to its nearest among `references`, which are the
// sorted `rows` of them.
at::Tensor neighbour_distances(const std::function<at::Tensor(int64_t first)>& tile_at,
                               int64_t total, const at::Tensor& references,
                               std::span<const int64_t> rows) {
  const int64_t count = std::min(isolation_neighbours, references.size(0) - 1);
  if (count == 0) return at::zeros({total});
  const at::Tensor lengths = references.square().sum(1);
  Counter counter("finding the neighbours of", total);
  std::vector<at::Tensor> means;
  for (int64_t first = 0; first < total; first += isolation_tile) {
    dist::World().throw_if_stopped();
    const at::Tensor points = tile_at(first).to(references.device());
    const at::Tensor squares = at::addmm(lengths, points, references.t(), 1, -2);
    const at::Tensor nearest = std::get<0>(squares.topk(count + 1, 1, /*largest=*/false))
                                   .add(points.square().sum(1, /*keepdim=*/true))
                                   .clamp_min(0)
                                   .sqrt()
                                   .cpu();
    // A reference is its own nearest.
    const at::Tensor sums = nearest.slice(1, 0, count).sum(1);
    const at::Tensor others = nearest.slice(1, 1).sum(1);
    for (auto row = std::ranges::lower_bound(rows, first);
         row != rows.end() && *row < first + points.size(0); ++row)
      sums.data_ptr<float>()[*row - first] = others.const_data_ptr<float>()[*row - first];
    means.push_back(sums.div(count));
    counter.show(first + points.size(0));
  }
  return at::cat(means);
}

at::Tensor whitened(const at::Tensor& statistics) {
  const at::Tensor centred = statistics.sub(statistics.mean(0));
  centred.div_(centred.square().mean(0).sqrt().clamp_min(1e-3));
  const auto [variances, axes] = at::linalg_eigh(centred.t().mm(centred).div(centred.size(0)));
  return centred.mm(axes.div(variances.add(0.01).sqrt()));
}

at::Tensor above_usual(const at::Tensor& distances) {
  const at::Tensor sorted = std::get<0>(distances.sort());
  const at::Tensor median = sorted[sorted.size(0) / 2];
  return distances.sub(median).div(sorted[sorted.size(0) * 9 / 10].sub(median).clamp_min(1e-2));
}

}  // namespace

Isolation measure_isolation(const StoredFeatures& features, const Appearance& appearance,
                            at::Device device) {
  const int64_t total = features.size();
  std::vector<int64_t> rows =
      Random(0, Purpose::sampling).distinct(std::min(most_references, total), total);
  std::ranges::sort(rows);
  const at::Tensor by_features = neighbour_distances(
      [&](int64_t first) { return nn::unit_length(features.slice(first, isolation_tile)); }, total,
      nn::unit_length(features.take(rows)).to(device), rows);
  const at::Tensor statistics = whitened(appearance.statistics);
  const at::Tensor by_appearance = neighbour_distances(
      [&](int64_t first) { return statistics.slice(0, first, first + isolation_tile); }, total,
      statistics.index_select(0, device::upload(rows, at::kCPU)).to(device), rows);
  return {by_features, above_usual(by_features).add(above_usual(by_appearance)).div(2)};
}

}  // namespace swav::commands

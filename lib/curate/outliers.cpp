#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/zeros.h>

#include "curate/analysis.h"

namespace swav::commands {
namespace {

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

at::Tensor outlier_scores(const Appearance& appearance, const eval::NeighbourGraph& by_features) {
  if (by_features.rows.size(1) == 0) return at::zeros({1});
  const eval::NeighbourGraph by_appearance = eval::NeighbourSearch{
      .count = by_features.rows.size(1), .wanted_recall = 0}(whitened(appearance.statistics));
  return above_usual(by_features.distances.mean(1))
      .add(above_usual(by_appearance.distances.mean(1)))
      .div(2);
}

}  // namespace swav::commands

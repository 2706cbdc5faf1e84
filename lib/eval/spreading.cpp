// Poisson learning (Calder et al., 2020) carries the labels along the neighbour graph. Its borders
// lie halfway between labels, so a mixture of Gaussians then moves them to where images are few.

#include "eval/spreading.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/_unique2.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/sparse_coo_tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "eval/neighbours.h"
#include "launch/signals.h"
#include "nn/value.h"

namespace swav::eval {
namespace {

constexpr int64_t graph_neighbours = 10;
constexpr int poisson_rounds = 150;
constexpr int64_t least_mixture_width = 96;
constexpr int mixture_rounds = 15;
constexpr double pull_of_labels = 0.05;  // on a class's mean, which could otherwise drift from them
// Features are not Gaussian, so their fit counts only as much as that of this many images.
constexpr double weight_of_features = 100;

at::Tensor indicators(const at::Tensor& labels, int64_t classes) {
  return at::one_hot(labels, classes).to(at::kFloat);
}

// [points, classes]. Each class is a source of the same strength, however many labels it has.
at::Tensor poisson_scores(const AffinityGraph& graph, const at::Tensor& known) {
  const at::Tensor sources = at::zeros({graph.degrees().size(0), known.size(1)});
  sources.slice(0, 0, known.size(0))
      .copy_(known.sub(1.0 / known.size(1)).div(known.mv(known.sum(0)).unsqueeze(1)));
  sources.div_(graph.degrees());
  at::Tensor scores = sources;
  for (int round = 1; round < poisson_rounds; ++round) {
    launch::throw_if_stopped();
    scores = graph.average(scores).add_(sources);
  }
  return scores.div(scores.std().clamp_min(1e-12));
}

// A Gaussian for each class, all with one covariance, fitted by expectation maximisation. The
// classes have no prior shares, so a small one is not swallowed by a large neighbour.
class Mixture {
 public:
  struct Fit {
    at::Tensor classes;
    double likelihood;  // of the features and the labels, as a logarithm
    at::Tensor covariance;
  };

  struct Stage {
    double shrinkage = 0.1;   // of the covariance towards a sphere, in mean variances
    int balanced_rounds = 0;  // the first ones, which hold the classes to equal sizes
  };

  // `known` is one-hot for the first points. `hints` are added to the logits.
  Mixture(at::Tensor points, at::Tensor known, at::Tensor hints)
      : points_(std::move(points)),
        known_(std::move(known)),
        hints_(std::move(hints)),
        scatter_(points_.t().mm(points_).div(points_.size(0))),
        label_means_(known_.t().mm(labelled(points_)).div(known_.sum(0).unsqueeze(1))) {}

  Fit fit(const at::Tensor& start, Stage stage) const {
    const at::Tensor total = scatter_.add(
        at::eye(scatter_.size(0)).mul(scatter_.diagonal().mean().mul(stage.shrinkage).add(1e-6)));
    at::Tensor memberships = indicators(start, known_.size(1));
    at::Tensor balance = at::zeros({known_.size(1)});
    for (int round = 0;; ++round) {
      launch::throw_if_stopped();
      labelled(memberships).copy_(known_);
      const at::Tensor shares = memberships.mean(0).unsqueeze(1);
      const at::Tensor means = memberships.t().mm(points_).div(shares.mul(points_.size(0)));
      const at::Tensor covariance = total.sub(means.t().mm(means.mul(shares)));
      const at::Tensor centres = means.lerp(label_means_, pull_of_labels);
      const at::Tensor weights = at::linalg_solve(covariance, centres.t());
      const at::Tensor logits = points_.mm(weights).sub(centres.mul(weights.t()).sum(1).div(2));
      if (round < stage.balanced_rounds) equalise(logits.add(hints_), balance);
      if (round == stage.balanced_rounds) balance.zero_();
      memberships = logits.add(hints_).add(balance).softmax(1);
      if (round + 1 < mixture_rounds) continue;

      const at::Tensor spread =
          covariance.logdet().add(at::linalg_solve(covariance, total).trace());
      const at::Tensor of_features =
          logits.add(shares.log().t()).logsumexp(1).mean().sub(spread, 0.5);
      const at::Tensor of_labels = labelled(logits).log_softmax(1).mul(known_).sum();
      labelled(memberships).copy_(known_);
      return {memberships.argmax(1), of_labels.add(of_features, weight_of_features).item<double>(),
              covariance};
    }
  }

 private:
  at::Tensor labelled(const at::Tensor& all) const { return all.slice(0, 0, known_.size(0)); }

  // Moves `balance`, which is added to the logits, towards equal sizes.
  static void equalise(const at::Tensor& logits, const at::Tensor& balance) {
    for (int step = 0; step < 10; ++step)
      balance.sub_(logits.add(balance).softmax(1).mean(0).mul(logits.size(1)).add(1e-6).log(), 2);
  }

  at::Tensor points_;
  at::Tensor known_;
  at::Tensor hints_;
  at::Tensor scatter_;
  at::Tensor label_means_;
};

// A poor start can leave a class with a few images only. A second start from equal sizes escapes
// that, and is then set free. Whichever explains the features and the labels better is kept.
Mixture::Fit spread_over(const AffinityGraph& graph, const at::Tensor& points,
                         const at::Tensor& known) {
  const at::Tensor scores = poisson_scores(graph, known);
  const Mixture mixture(points, known, scores);
  const Mixture::Fit first = mixture.fit(scores.argmax(1), {});
  const Mixture::Fit second = mixture.fit(
      mixture.fit(scores.argmax(1), {.shrinkage = 3, .balanced_rounds = mixture_rounds}).classes,
      {.balanced_rounds = mixture_rounds / 3});
  return second.likelihood > first.likelihood ? second : first;
}

}  // namespace

AffinityGraph::AffinityGraph(const Points& points) {
  const NeighbourGraph nearest = NeighbourSearch{.count = graph_neighbours}(points);
  const at::Tensor squares = nearest.distances.square();
  const at::Tensor weights = squares.div(squares.slice(1, -1).clamp_min(1e-12)).mul(-4).exp();
  const at::Tensor own = at::arange(points.size()).unsqueeze(1).expand_as(nearest.rows).flatten();
  const at::Tensor pairs = at::stack({own, nearest.rows.flatten()});
  const at::Tensor both_ways = at::cat({pairs, pairs.flip(0)}, 1);
  const at::Tensor values = weights.flatten().repeat(2);
  weights_ = at::sparse_coo_tensor(both_ways, values, {points.size(), points.size()}).coalesce();
  degrees_ = at::zeros({points.size()}).index_add_(0, both_ways[0], values).unsqueeze(1);
}

at::Tensor AffinityGraph::average(const at::Tensor& values) const {
  return weights_.mm(values).div_(degrees_);
}

at::Tensor spread_labels(const Points& features, const at::Tensor& labels) {
  const auto [present, numbers, unused] =
      at::_unique2(labels, /*sorted=*/true, /*return_inverse=*/true);
  const at::Tensor known = indicators(numbers, present.size(0));
  const Points points = directions(features).kept();
  at::Tensor reduced =
      principal_components(points, std::max(least_mixture_width, 2 * present.size(0)));
  reduced = nn::unit_length(reduced.sub(reduced.mean(0)));
  const Mixture::Fit first = spread_over(AffinityGraph(points), reduced, known);
  // Once more, on a graph that plays down whatever varies within the classes.
  const at::Tensor whitened = reduced.mm(at::linalg_cholesky(first.covariance).inverse().t());
  return present.take(
      spread_over(AffinityGraph(nn::unit_length(whitened)), reduced, known).classes);
}

}  // namespace swav::eval

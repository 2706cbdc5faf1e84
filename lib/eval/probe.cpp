#include "eval/probe.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include <ATen/ops/addmm.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "device/feed.h"

namespace swav::eval {
namespace {

constexpr double probe_penalty = 10;
constexpr int most_iterations = 200;
constexpr int most_halvings = 20;
constexpr double least_gain = 1e-5;  // in the mean loss, below which the fit has converged

// How many images have their scores at once.
int64_t tile_for(int64_t classes) { return std::clamp<int64_t>((1 << 24) / classes, 1, 8192); }

double dot(const at::Tensor& a, const at::Tensor& b) { return a.mul(b).sum().item<double>(); }

at::Tensor summed(const at::Tensor& own, const dist::World& world) {
  world.all().sum(own.view({-1}));
  return own;
}

struct Point {
  at::Tensor weights;
  double loss;
  at::Tensor gradient;
};

struct Objective {
  const Examples& train;
  double images;  // on all ranks
  double penalty;
  const dist::World& world;
  const at::Tensor& class_weights;

  Point operator()(const at::Tensor& weights) const {
    const at::Tensor gradient = at::zeros_like(weights);
    const at::Tensor loss = at::zeros({}, weights.options().dtype(at::kDouble));
    const int64_t tile = tile_for(weights.size(1));
    for (int64_t first = 0; first < train.labels.size(0); first += tile) {
      const at::Tensor features = train.features.slice(first, tile);
      const at::Tensor labels = train.labels.slice(0, first, first + tile).unsqueeze(1);
      const at::Tensor log_odds = softmax_logits(features, weights).log_softmax(1);
      const at::Tensor own = log_odds.gather(1, labels);
      const at::Tensor errors =
          log_odds.exp().sub_(at::zeros_like(log_odds).scatter_(1, labels, 1));
      if (class_weights.defined()) {
        own.mul_(class_weights.take(labels));
        errors.mul_(class_weights.take(labels));
      }
      loss.sub_(own.sum(at::kDouble));
      gradient.slice(0, 0, -1).addmm_(features.t(), errors);
      gradient[-1].add_(errors.sum(0));
    }
    const at::Tensor penalised = weights.clone();
    if (class_weights.defined()) penalised[-1].zero_();
    return {weights,
            (summed(loss, world).item<double>() + penalty / 2 * dot(penalised, penalised)) / images,
            summed(gradient, world).add(penalised, penalty).div(images)};
  }
};

struct Move {
  at::Tensor step;
  at::Tensor gradient_change;
  double curvature;  // their dot product
};

// Nocedal's two-loop recursion.
at::Tensor descent(const at::Tensor& gradient, const std::deque<Move>& moves) {
  at::Tensor direction = gradient.neg();
  std::vector<double> amounts;
  for (const Move& move : std::views::reverse(moves)) {
    amounts.push_back(dot(move.step, direction) / move.curvature);
    direction.sub_(move.gradient_change, amounts.back());
  }
  if (moves.empty()) return direction;
  const Move& last = moves.back();
  direction.mul_(last.curvature / dot(last.gradient_change, last.gradient_change));
  for (const Move& move : moves) {
    direction.add_(move.step,
                   amounts.back() - dot(move.gradient_change, direction) / move.curvature);
    amounts.pop_back();
  }
  return direction;
}

at::Tensor minimise(const Objective& objective, const at::Tensor& start) {
  // Processors may round differently, so ranks take every branch together.
  const auto anyone = [&](bool holds) { return objective.world.agree({holds})[0] != 0; };
  Point here = objective(start);
  std::deque<Move> moves;
  const size_t remembered_steps = std::clamp<size_t>((size_t{1} << 29) / start.nbytes(), 2, 10);
  for (int iteration = 0; iteration < most_iterations; ++iteration) {
    objective.world.throw_if_stopped();
    at::Tensor step = descent(here.gradient, moves);
    Point next = objective(here.weights.add(step));
    for (int halvings = 0; anyone(next.loss > here.loss + 1e-4 * dot(here.gradient, step));) {
      if (++halvings > most_halvings) return here.weights;
      step = step.div(2);
      next = objective(here.weights.add(step));
    }
    const at::Tensor change = next.gradient.sub(here.gradient);
    const double curvature = dot(step, change);
    if (anyone(here.loss - next.loss < least_gain || curvature <= 0)) return next.weights;
    moves.push_back({step, change, curvature});
    if (moves.size() > remembered_steps) moves.pop_front();
    here = next;
  }
  return here.weights;
}

double count(const at::Tensor& labels, const dist::World& world) {
  return summed(at::full({}, labels.size(0), labels.options()), world).item<double>();
}

}  // namespace

Examples Examples::subset(const std::vector<int64_t>& rows) const {
  return {features.subset(rows), labels.take(device::upload(rows, labels.device()))};
}

at::Tensor fit_softmax(const Examples& train, const at::Tensor& start, double penalty,
                       const dist::World& world, const at::Tensor& class_weights) {
  return minimise({train, count(train.labels, world), penalty, world, class_weights}, start);
}

at::Tensor softmax_logits(const at::Tensor& features, const at::Tensor& weights) {
  return at::addmm(weights[-1], features, weights.slice(0, 0, -1));
}

ProbeResult linear_probe(const Labelled& train, const Labelled& test, int64_t classes,
                         const dist::World& world) {
  const double images = count(train.labels, world);
  const at::Tensor mean = summed(train.features.sum(0), world).div(images);
  const at::Tensor variance =
      summed(train.features.sub_(mean).norm(2, {0}).square(), world).div(images);
  // The floor keeps a feature that hardly ever fires from becoming a large one.
  const at::Tensor stddev = variance.add(variance.mean(), 1e-3).sqrt().clamp_min(1e-12);
  train.features.div_(stddev);
  test.features.sub_(mean).div_(stddev);

  const at::Tensor weights =
      fit_softmax({train.features, train.labels},
                  at::zeros({mean.size(0) + 1, classes}, mean.options()), probe_penalty, world);
  const at::Tensor totals = test.labels.new_zeros({2});  // of top-1 and top-5 hits
  const at::Tensor best = at::zeros_like(test.labels);
  const int64_t tile = tile_for(classes);
  for (int64_t first = 0; first < test.labels.size(0); first += tile) {
    const at::Tensor all = softmax_logits(test.features.slice(0, first, first + tile), weights);
    const at::Tensor guesses = std::get<1>(all.topk(std::min<int64_t>(5, classes), 1));
    const at::Tensor hits = guesses.eq(test.labels.slice(0, first, first + tile).unsqueeze(1));
    best.slice(0, first, first + tile).copy_(guesses.select(1, 0));
    totals.add_(at::stack({hits.select(1, 0).sum(), hits.sum()}));
  }
  summed(totals, world);
  const double tested = count(test.labels, world);
  return {{100 * totals[0].item<double>() / tested, 100 * totals[1].item<double>() / tested},
          best.cpu()};
}

}  // namespace swav::eval

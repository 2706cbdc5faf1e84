#include "eval/knn.h"

#include <algorithm>
#include <limits>

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include "nn/value.h"

namespace swav::eval {
namespace {

// Similarities are computed in tiles of up to 1,024 queries by 8,192 training images, so that a
// pass over the training features serves many queries.
constexpr int64_t tile_similarities = 1 << 23;
constexpr int64_t tile_columns = 1 << 13;
constexpr int64_t no_label = -1;
constexpr double no_similarity = -std::numeric_limits<double>::infinity();

// Lengthens dimension `dim` of a matrix or vector to `size`.
at::Tensor pad(const at::Tensor& tensor, int64_t dim, int64_t size, const at::Scalar& value) {
  std::vector<int64_t> padding(2 * (tensor.dim() - dim), 0);
  padding.back() = size - tensor.size(dim);
  return at::constant_pad_nd(tensor, padding, value).contiguous();
}

struct Neighbours {
  at::Tensor similarities;  // [queries, at most k]
  at::Tensor labels;
};

Neighbours nearest_on_rank(const Labelled& test, const Labelled& train,
                           const at::Tensor& train_norms, int64_t k) {
  const at::Tensor& queries = test.features;
  Neighbours best{queries.new_empty({queries.size(0), 0}),
                  train.labels.new_empty({queries.size(0), 0})};
  for (int64_t first = 0; first < train.labels.size(0); first += tile_columns) {
    const auto tile = [&](const at::Tensor& all) {
      return all.slice(0, first, first + tile_columns);
    };
    const at::Tensor similarities = queries.mm(tile(train.features).t()).div_(tile(train_norms));
    if (test.groups.defined())
      similarities.masked_fill_(test.groups.unsqueeze(1).eq(tile(train.groups)), no_similarity);
    const auto [nearest, rows] = similarities.topk(std::min(k, similarities.size(1)), 1);
    const at::Tensor joined = at::cat({best.similarities, nearest}, 1);
    const auto [kept, places] = joined.topk(std::min(k, joined.size(1)), 1);
    best = {kept, at::cat({best.labels, tile(train.labels).take(rows)}, 1).gather(1, places)};
  }
  return best;
}

// The votes of the nearest training images on all ranks: [queries, classes].
at::Tensor vote(const Labelled& queries, const Labelled& train, const at::Tensor& train_norms,
                int64_t classes, const KnnRule& rule, const dist::Group& ranks) {
  const int64_t k = rule.neighbours;
  const Neighbours nearest = nearest_on_rank(queries, train, train_norms, k);
  const auto candidates = [&](const at::Tensor& own, const at::Scalar& filler) {
    return ranks.gather(pad(own, 1, k, filler)).transpose(0, 1).flatten(1);
  };
  const auto [similarities, chosen] = candidates(nearest.similarities, no_similarity).topk(k, 1);
  const at::Tensor labels = candidates(nearest.labels, 0).gather(1, chosen);
  const at::Tensor weights = similarities.div(rule.temperature).softmax(1);
  return at::zeros({labels.size(0), classes}, weights.options()).scatter_add_(1, labels, weights);
}

}  // namespace

Accuracy weighted_knn(const Labelled& train, const Labelled& test, int64_t classes,
                      const KnnRule& rule, const dist::World& world) {
  const std::vector<int64_t> most = world.agree({train.labels.size(0), test.labels.size(0)});
  const int64_t widest =
      std::max({std::min(most[0] + 1, tile_columns), classes, rule.neighbours * world.size()});
  const int64_t tile = std::max<int64_t>(1, tile_similarities / widest / world.size());
  const at::Tensor queries = pad(nn::unit_length(test.features), 0, most[1], 0);
  const at::Tensor test_labels = pad(test.labels, 0, most[1], no_label);
  const at::Tensor groups = test.groups.defined() ? pad(test.groups, 0, most[1], 0) : test.groups;
  const at::Tensor train_norms = train.features.norm(2, {1}).clamp_min(1e-12);

  const at::Tensor counts =
      at::zeros({3}, test_labels.options());  // images, top-1 hits, top-5 hits
  for (int64_t first = 0; first < most[1]; first += tile) {
    world.throw_if_stopped();
    const auto everyones = [&](const at::Tensor& own) {
      return own.defined() ? world.all().gather(own.slice(0, first, first + tile)).flatten(0, 1)
                           : own;
    };
    const at::Tensor votes = vote({.features = everyones(queries), .groups = everyones(groups)},
                                  train, train_norms, classes, rule, world.all());
    const at::Tensor truth = everyones(test_labels).unsqueeze(1);
    const auto [support, guesses] = votes.topk(std::min<int64_t>(5, classes), 1);
    const at::Tensor hits = guesses.eq(truth).logical_and(support.gt(0));
    counts[0].add_(truth.ne(no_label).sum());
    counts[1].add_(hits.select(1, 0).sum());
    counts[2].add_(hits.sum());
  }
  const at::Tensor totals = counts.cpu();
  const double images = std::max(1.0, totals[0].item<double>());
  return {100 * totals[1].item<double>() / images, 100 * totals[2].item<double>() / images};
}

}  // namespace swav::eval

#include <algorithm>
#include <set>

#include <ATen/ops/bincount.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include "base/counter.h"
#include "base/random.h"
#include "curate/analysis.h"
#include "device/feed.h"
#include "eval/shortlists.h"
#include "eval/spreading.h"
#include "launch/signals.h"

namespace swav::commands {
namespace {

constexpr int64_t least_pool = 10'000;
constexpr int64_t rarest_in_pool = 1000;
constexpr int64_t most_labels_compared = 10'000;
constexpr int smoothing_rounds = 10;
constexpr double least_doubt = 0.3;  // A classifier can be sure of a class that it has never seen.

// Facility location, by the stochastic greedy rule of Mirzasoleiman et al., "Lazier Than Lazy
// Greedy", 2015. A point is covered as much as it resembles the most similar one chosen.
class Coverage {
 public:
  Coverage(at::Tensor points, int64_t count, Random random)
      : points_(std::move(points)),
        covered_(points_.new_zeros({points_.size(0)})),
        left_(eval::numbers_below(points_.size(0))),
        // As many as fit in a few seconds, and enough for the rule's guarantee.
        trials_(std::min<int64_t>(std::max({200'000'000'000 / points_.numel() / count,
                                            5 * points_.size(0) / count, int64_t{16}}),
                                  1024)),
        random_(random),
        counter_("selecting", count) {}

  const std::vector<int64_t>& chosen() const { return chosen_; }

  void cover_with(const at::Tensor& others) {
    covered_ = covered_.maximum(others.mm(points_.t()).amax(0));
  }

  // The point that covers the most weight.
  void choose_typical(const at::Tensor& weights) {
    std::vector<int64_t> tried =
        random_.distinct(std::min(trials_, std::ssize(left_)), std::ssize(left_));
    for (int64_t& place : tried) place = left_[place];
    const at::Tensor after = eval::Points(points_).take(tried).mm(points_.t()).clamp_min_(covered_);
    choose(tried[after.mv(weights).argmax().item<int64_t>()]);
  }

  // The point whose own weight is the least covered.
  void choose_novel(const at::Tensor& weights) {
    const at::Tensor gains = covered_.neg().add(1).mul(weights);
    choose(left_[gains.take(device::upload(left_, gains.device())).argmax().item<int64_t>()]);
  }

 private:
  void choose(int64_t point) {
    launch::throw_if_stopped();
    cover_with(points_.narrow(0, point, 1));
    std::erase(left_, chosen_.emplace_back(point));
    counter_.show(std::ssize(chosen_));
  }

  at::Tensor points_;
  at::Tensor covered_;
  std::vector<int64_t> left_;
  std::vector<int64_t> chosen_;
  int64_t trials_;
  Random random_;
  Counter counter_;
};

std::vector<int64_t> at_places(std::span<const int64_t> values, std::vector<int64_t> places) {
  for (int64_t& place : places) place = values[place];
  return places;
}

std::vector<int64_t> draw_pool(const Selection& selection, Random& random) {
  const int64_t all = std::ssize(selection.candidates);
  return at_places(selection.candidates,
                   random.distinct(std::min(std::max(least_pool, 3 * selection.count), all), all));
}

// For each of `chosen`, the most typical of the points that are nearest to it by `smooth`.
std::vector<int64_t> medoids(const at::Tensor& points, const at::Tensor& smooth,
                             const std::vector<int64_t>& chosen) {
  std::vector<int64_t> owners = eval::nearest_among(smooth, eval::Points(smooth).take(chosen));
  for (int64_t i = 0; i < std::ssize(chosen); ++i) owners[chosen[i]] = i;  // even among ties
  std::vector<std::vector<int64_t>> members(chosen.size());
  for (int64_t row = 0; row < std::ssize(owners); ++row) members[owners[row]].push_back(row);
  std::vector<int64_t> typical;
  for (const std::vector<int64_t>& rows : members) {
    const at::Tensor own = eval::Points(points).take(rows);
    typical.push_back(rows[own.mv(own.sum(0)).argmax().item<int64_t>()]);
  }
  return typical;
}

}  // namespace

// Averaging over the neighbour graph draws each kind of image together, so that a large one is
// covered by few choices and the small ones get theirs.
std::vector<int64_t> Selection::first() const {
  Random random(seed, Purpose::sampling);
  std::vector<int64_t> pool = draw_pool(*this, random);
  if (pool.size() == 1) return pool;
  const at::Tensor points = eval::directions(features.subset(pool)).all();
  const eval::AffinityGraph graph(points);
  at::Tensor smooth = points;
  for (int round = 0; round < smoothing_rounds; ++round) smooth = graph.average(smooth);
  smooth = nn::unit_length(smooth);
  Coverage coverage(smooth.to(device), count, random);
  const at::Tensor weights = points.new_ones({points.size(0)}).to(device);
  for (int64_t i = 0; i < count; ++i) coverage.choose_typical(weights);
  return at_places(pool, medoids(points, smooth, coverage.chosen()));
}

std::vector<int64_t> Selection::next(const KnownLabels& known) const {
  const at::Tensor rarities = at::bincount(known.examples.labels.cpu(), {}, known.classes)
                                  .clamp_min(1)
                                  .to(at::kFloat)
                                  .pow(-2);
  const at::Tensor rarity = at::zeros({features.size()});
  const at::Tensor doubt = at::zeros({features.size()});
  features.for_each_tile([&](int64_t first, const at::Tensor& tile) {
    const at::Tensor chances = known.classifier.probabilities(tile);
    const at::Tensor best = std::get<0>(at::constant_pad_nd(chances, {0, 1}).topk(2));
    rarity.narrow(0, first, tile.size(0)).copy_(chances.mv(rarities));
    doubt.narrow(0, first, tile.size(0)).copy_(best.diff().flatten().add(1 + least_doubt));
  });

  // A random pool of a large set could lack a rare class altogether.
  Random random(seed, Purpose::sampling);
  std::vector<int64_t> pool = draw_pool(*this, random);
  const at::Tensor rarest =
      std::get<1>(rarity.take(device::upload(candidates, at::kCPU))
                      .topk(std::min(rarest_in_pool, std::ssize(candidates))));
  for (const int64_t place : std::span(rarest.const_data_ptr<int64_t>(), rarest.size(0)))
    pool.push_back(candidates[place]);
  std::ranges::sort(pool);
  pool.erase(std::ranges::unique(pool).begin(), pool.end());

  const at::Tensor labelled = known.examples.features.sample(most_labels_compared);
  // Not centred: the images of a dominant class would then point every way, and all look novel.
  const at::Tensor points =
      nn::unit_length(features.subset(pool).followed_by(labelled).all()).to(device);
  Coverage coverage(points.slice(0, 0, std::ssize(pool)), count, random);
  for (const at::Tensor& some : points.slice(0, std::ssize(pool)).split(1024))
    coverage.cover_with(some);
  const at::Tensor rows = device::upload(pool, at::kCPU);
  const std::array weights = {doubt.take(rows).to(device), rarity.take(rows).to(device)};
  for (int64_t i = 0; i < count; i += 2) {
    coverage.choose_novel(weights[0]);
    if (i + 1 < count) coverage.choose_typical(weights[1]);
  }
  return at_places(pool, coverage.chosen());
}

}  // namespace swav::commands

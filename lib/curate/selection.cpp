// Facility location, by the stochastic greedy rule of Mirzasoleiman et al., "Lazier Than Lazy
// Greedy", 2015.

#include <algorithm>
#include <numeric>

#include "base/counter.h"
#include "base/random.h"
#include "curate/analysis.h"
#include "device/feed.h"
#include "embed/cluster.h"

namespace swav::commands {

std::vector<int64_t> select_varied(const StoredFeatures& features,
                                   std::span<const int64_t> candidates, int64_t count,
                                   uint64_t seed, at::Device device) {
  constexpr int64_t least_pool = 10'000;
  Random random(seed, Purpose::sampling);
  std::vector<int64_t> pool = random.distinct(
      std::min(std::max(least_pool, 3 * count), std::ssize(candidates)), std::ssize(candidates));
  for (int64_t& row : pool) row = candidates[row];
  const at::Tensor points = directions(features.take(pool)).to(device);
  std::vector<int64_t> left(pool.size());
  std::iota(left.begin(), left.end(), 0);
  // As many trials as fit in a few seconds, and enough for the rule's guarantee.
  const int64_t trials = std::min<int64_t>(std::max({200'000'000'000 / points.numel() / count,
                                                     5 * std::ssize(pool) / count, int64_t{16}}),
                                           1024);

  at::Tensor covered = points.new_zeros({points.size(0)});  // by the most similar one chosen
  std::vector<int64_t> chosen;
  Counter counter("selecting", count);
  while (std::ssize(chosen) < count) {
    dist::World().throw_if_stopped();
    const std::vector<int64_t> places =
        random.distinct(std::min(trials, std::ssize(left)), std::ssize(left));
    std::vector<int64_t> tried = places;
    for (int64_t& place : tried) place = left[place];
    const at::Tensor after =
        points.index_select(0, device::upload(tried, device)).mm(points.t()).clamp_min_(covered);
    const auto best = after.sum(1).argmax().item<int64_t>();
    covered = after[best].clone();
    chosen.push_back(pool[tried[best]]);
    left[places[best]] = left.back();
    left.pop_back();
    counter.show(std::ssize(chosen));
  }
  return chosen;
}

}  // namespace swav::commands

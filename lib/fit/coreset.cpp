#include "fit/coreset.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include <ATen/ops/addmm.h>
#include <ATen/ops/full.h>

#include "base/counter.h"
#include "base/error.h"
#include "base/text.h"
#include "device/feed.h"
#include "launch/signals.h"

namespace swav::commands {
namespace {

// Choosing one at a time would read all rows for each. So a round chooses several among the
// farthest, exactly, and then updates all distances in one product.
constexpr int64_t candidates_a_round = 1024;
constexpr int64_t choices_a_round = 128;
constexpr int64_t rows_at_once = 8192;

// `gaps` are the candidates' squared distances to what was chosen before, and `between` those
// between them. Both are on the CPU.
std::vector<int64_t> choose_among(const at::Tensor& gaps, const at::Tensor& between,
                                  int64_t count) {
  std::vector<int64_t> chosen;
  const std::span left(gaps.data_ptr<float>(), gaps.size(0));
  while (std::ssize(chosen) < count) {
    const int64_t best = chosen.emplace_back(std::ranges::max_element(left) - left.begin());
    gaps.clamp_max_(between[best]);
    left[best] = -INFINITY;
  }
  return chosen;
}

}  // namespace

at::Tensor squared_distances(const at::Tensor& one, const at::Tensor& other) {
  return at::addmm(other.square().sum(1), one, other.t(), 1, -2).add_(one.square().sum(1, true));
}

std::vector<int64_t> farthest_first(const at::Tensor& rows, int64_t count) {
  std::vector<int64_t> chosen;
  if (rows.size(0) <= count) {
    chosen.resize(rows.size(0));
    std::iota(chosen.begin(), chosen.end(), 0);
    return chosen;
  }
  Counter counter(count, [&](int64_t done, const std::string& time_left) {
    return fmt::format("choosing the bank: {} of {} patches, {} left", with_commas(done),
                       with_commas(count), time_left);
  });
  const at::Tensor gaps = squared_distances(rows, rows.mean(0, /*keepdim=*/true)).flatten();
  while (std::ssize(chosen) < count) {
    launch::throw_if_stopped();
    const auto [own_gaps, places] = gaps.topk(std::min(candidates_a_round, rows.size(0)));
    const at::Tensor candidates = rows.index_select(0, places);
    const at::Tensor on_cpu = places.cpu();
    std::vector<int64_t> round =
        choose_among(own_gaps.cpu(), squared_distances(candidates, candidates).cpu(),
                     std::min(choices_a_round, count - std::ssize(chosen)));
    for (int64_t& place : round)
      place = chosen.emplace_back(on_cpu.const_data_ptr<int64_t>()[place]);
    const at::Tensor numbers = device::upload(round, rows.device());
    const at::Tensor added = rows.index_select(0, numbers);
    for (int64_t first = 0; first < rows.size(0); first += rows_at_once) {
      const int64_t end = first + rows_at_once;
      gaps.slice(0, first, end)
          .clamp_max_(squared_distances(rows.slice(0, first, end), added).amin(1));
    }
    gaps.index_fill_(0, numbers, -INFINITY);
    counter.show(std::ssize(chosen));
  }
  return chosen;
}

}  // namespace swav::commands

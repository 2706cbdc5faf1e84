#include "eval/shortlists.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ATen/Parallel.h>
#include <ATen/ops/addmm.h>

#include "launch/signals.h"

namespace swav::eval {
namespace {

constexpr int64_t queries_at_once = 128;  // whose scores stay in a core's cache
constexpr size_t scores_at_once = 16;
constexpr int64_t blocks_between_stop_checks = 64;  // for each thread

}  // namespace

Shortlists::Shortlists(Points queries, int64_t length)
    : queries_(std::move(queries)),
      length_(length),
      entries_(queries_.size() * length, {-INFINITY, -1}) {}

void Shortlists::offer(std::span<const int64_t> which, const at::Tensor& candidates,
                       std::span<const int64_t> names) {
  // |q - c|² = |q|² - 2 (q · c - |c|² / 2), so the highest score is the nearest.
  const at::Tensor bias = candidates.square().sum(1).mul(-0.5);
  for_each_block(std::ssize(which), queries_at_once, [&](int64_t first, int64_t count) {
    const std::span<const int64_t> own = which.subspan(first, count);
    const at::Tensor scores = at::addmm(bias, queries_.take(own), candidates.t());
    for (const auto* row = scores.const_data_ptr<float>(); const int64_t query : own)
      keep_best(query, {std::exchange(row, row + names.size()), names.size()}, names);
  });
}

void Shortlists::offer_to_all(const Points& candidates) {
  constexpr int64_t tile = 2048;
  const std::vector<int64_t> all = numbers_below(queries_.size());
  const std::vector<int64_t> names = numbers_below(candidates.size());
  for (int64_t first = 0; first < candidates.size(); first += tile) {
    const at::Tensor some = candidates.slice(first, tile);
    offer(all, some, std::span(names).subspan(first, some.size(0)));
  }
}

// Few scores beat the worst that is kept, so a vectorised test passes over most of them. That is
// ten times as fast as at::topk.
void Shortlists::keep_best(int64_t query, std::span<const float> scores,
                           std::span<const int64_t> names) {
  const std::span heap(&entries_[query * length_], length_);
  for (size_t first = 0; first < scores.size(); first += scores_at_once) {
    if (first + scores_at_once <= scores.size()) {
      const float worst = heap.front().score;
      int better = 0;
#pragma omp simd reduction(+ : better)
      for (size_t i = 0; i < scores_at_once; ++i) better += scores[first + i] > worst;
      if (better == 0) continue;
    }
    for (size_t i = first; i < std::min(first + scores_at_once, scores.size()); ++i) {
      if (scores[i] <= heap.front().score) continue;
      std::ranges::pop_heap(heap, std::greater(), &Entry::score);
      heap.back() = {scores[i], static_cast<int32_t>(names[i])};
      std::ranges::push_heap(heap, std::greater(), &Entry::score);
    }
  }
}

std::vector<int64_t> Shortlists::of(int64_t query) const {
  std::vector<int64_t> names;
  for (const Entry& entry : std::span(&entries_[query * length_], length_)) {
    if (entry.name >= 0) names.push_back(entry.name);
  }
  return names;
}

std::vector<int64_t> nearest_among(const Points& points, const at::Tensor& candidates) {
  Shortlists lists(points, 1);
  lists.offer_to_all(candidates);
  std::vector<int64_t> nearest = numbers_below(points.size());
  for (int64_t& row : nearest) row = lists.of(row).at(0);
  return nearest;
}

void for_each_block(int64_t total, int64_t size,
                    const std::function<void(int64_t, int64_t)>& work) {
  const int64_t round = size * blocks_between_stop_checks * at::get_num_threads();
  for (int64_t start = 0; start < total; start += round) {
    launch::throw_if_stopped();
    const int64_t blocks = (std::min(round, total - start) + size - 1) / size;
    at::parallel_for(0, blocks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t first = start + begin * size; first < start + end * size; first += size)
        work(first, std::min(size, total - first));
    });
  }
}

std::vector<int64_t> numbers_below(int64_t limit) {
  std::vector<int64_t> numbers(limit);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace swav::eval

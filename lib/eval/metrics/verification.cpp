#include "eval/metrics/verification.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace swav::eval {
namespace {

// Pairs above it are accepted. It lies midway between two neighbouring similarities.
double best_threshold(std::vector<ScoredPair> pairs) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  std::ranges::sort(pairs, {}, &ScoredPair::similarity);
  double threshold = -infinity;
  int64_t gain = 0;  // in correct predictions, over accepting everything
  int64_t best_gain = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    gain += pairs[i].is_same ? -1 : 1;
    const double next = i + 1 < pairs.size() ? pairs[i + 1].similarity : infinity;
    if (next == pairs[i].similarity || gain <= best_gain) continue;
    best_gain = gain;
    threshold = (pairs[i].similarity + next) / 2;
  }
  return threshold;
}

}  // namespace

FoldedAccuracy ten_fold_accuracy(std::span<const ScoredPair> pairs) {
  double sum = 0;
  double squares = 0;
  for (int fold = 0; fold < verification_folds; ++fold) {
    const auto begin = pairs.begin() + std::ssize(pairs) * fold / verification_folds;
    const auto end = pairs.begin() + std::ssize(pairs) * (fold + 1) / verification_folds;
    std::vector<ScoredPair> rest(pairs.begin(), begin);
    rest.insert(rest.end(), end, pairs.end());
    const double threshold = best_threshold(std::move(rest));
    const auto is_right = [&](const ScoredPair& pair) {
      return (pair.similarity > threshold) == pair.is_same;
    };
    const double accuracy = 100.0 * std::count_if(begin, end, is_right) / (end - begin);
    sum += accuracy;
    squares += accuracy * accuracy;
  }
  const double mean = sum / verification_folds;
  return {mean, std::sqrt(std::max(squares / verification_folds - mean * mean, 0.0))};
}

double true_accept_rate(std::span<const ScoredPair> pairs, double false_accept_rate) {
  std::vector<float> same;
  std::vector<float> different;
  for (const ScoredPair& pair : pairs) (pair.is_same ? same : different).push_back(pair.similarity);
  // 0.29 of 100 must allow 29, although the product falls just short.
  const auto allowed = static_cast<int64_t>(false_accept_rate * different.size() + 1e-9);
  const auto first_rejected = different.begin() + std::min(allowed, std::ssize(different) - 1);
  std::ranges::nth_element(different, first_rejected, std::greater());
  return 100.0 * std::ranges::count_if(same, [&](float one) { return one > *first_rejected; }) /
         same.size();
}

}  // namespace swav::eval

#pragma once

#include <span>

// How well a similarity tells pairs of one identity from pairs of two. Results are in percent.
namespace swav::eval {

struct ScoredPair {
  float similarity;
  bool is_same;
};

constexpr int verification_folds = 10;

struct FoldedAccuracy {
  double mean;
  double stddev;  // over the folds
};

// As on LFW: each tenth of the list, in order, is judged by the threshold that is best on the rest.
// It needs at least ten pairs.
FoldedAccuracy ten_fold_accuracy(std::span<const ScoredPair> pairs);

// The same pairs accepted at the lowest threshold that accepts at most this share of the different
// ones, which is below 1. It needs pairs of both kinds.
double true_accept_rate(std::span<const ScoredPair> pairs, double false_accept_rate);

}  // namespace swav::eval

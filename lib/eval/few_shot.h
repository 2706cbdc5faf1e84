#pragma once

#include <cstdint>
#include <vector>

#include "eval/probe.h"

namespace swav::eval {

constexpr int fold_count = 5;

// The fold of each image, or -1 if it is never held out, from labels on the CPU. Rows with the same
// number in `groups` share a fold.
std::vector<int> deal_folds(const at::Tensor& labels, int64_t classes,
                            std::span<const int64_t> groups);

// [classes]: the weight of an image of each, at a mean of 1 over the images.
at::Tensor balancing_weights(const at::Tensor& labels, int64_t classes);

struct FittedClassifier {
  at::Tensor weight;  // [classes, features], over the features as they were given
  at::Tensor bias;
  double penalty = 0;
  // For each image, the class that a fit without it gave it, or -1 if it was never held out.
  std::vector<int64_t> guesses;

  // [images, classes], on the CPU.
  at::Tensor probabilities(const at::Tensor& features) const;
};

// A softmax classifier whose L2 penalty has the least loss in stratified cross-validation. It is
// fitted by this process alone, on the labels' device. Throws Interrupted on a stop signal.
// The images of a rare class weigh more. Rows with the same number in `groups` are
// held out together.
FittedClassifier fit_classifier(const Examples& train, int64_t classes,
                                std::span<const int64_t> groups);

// The same with that penalty, and so with no guesses.
FittedClassifier fit_with_penalty(const Examples& train, int64_t classes, double penalty);

}  // namespace swav::eval

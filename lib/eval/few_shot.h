#pragma once

#include <cstdint>
#include <vector>

#include "eval/knn.h"

namespace swav::eval {

struct FittedClassifier {
  at::Tensor weight;  // [classes, features], over the features as they were given
  at::Tensor bias;
  double penalty = 0;
  // For each image, the class that a fit without it gave it, or -1 if it was never held out.
  std::vector<int64_t> guesses;
};

// A softmax classifier whose L2 penalty has the least loss in stratified cross-validation. It is
// fitted by this process alone, on the features' device. Throws Interrupted on a stop signal.
// The images of a rare class weigh more. Rows with the same number in `groups` are
// held out together.
FittedClassifier fit_classifier(const Labelled& train, int64_t classes,
                                std::span<const int64_t> groups);

}  // namespace swav::eval

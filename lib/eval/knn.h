#pragma once

#include <algorithm>
#include <cstdint>

#include <ATen/core/Tensor.h>

#include "distributed/world.h"

namespace swav::eval {

// One rank's part of a labelled set. Parts may differ in size, or be empty.
struct Labelled {
  at::Tensor features;  // float32 [images, features]
  at::Tensor labels;    // int64 [images]
  at::Tensor groups;    // likewise, if there are any
};

struct Accuracy {
  double top1 = 0;  // percent
  double top5 = 0;

  static Accuracy of_guessing(int64_t classes) {
    return {100.0 / classes, std::min(100.0, 500.0 / classes)};
  }
};

struct KnnRule {
  int64_t neighbours = 20;
  double temperature = 0.07;
};

// Wu et al.'s weighted kNN: the training images nearest by cosine vote for their classes, each with
// weight exp(similarity / temperature). If both sets have groups, none votes for an image of its
// own. The training features stay on their ranks, and every rank
// gets the result. Throws Interrupted on a stop signal.
Accuracy weighted_knn(const Labelled& train, const Labelled& test, int64_t classes,
                      const KnnRule& rule, const dist::World& world);

}  // namespace swav::eval

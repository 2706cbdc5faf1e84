#pragma once

#include "eval/knn.h"
#include "eval/points.h"

namespace swav::eval {

// To learn from. The labels, int64, are on the device that does the work.
struct Examples {
  Points features;
  at::Tensor labels;

  Examples subset(const std::vector<int64_t>& rows) const;
};

// Softmax regression by L-BFGS from `start`, which like the result is [features + 1, classes] with
// the biases last. It minimises the summed loss plus `penalty` times half the squared weights.
// An image's loss is multiplied by any `class_weights`, float32 [classes]. The biases then go
// unpenalised, so that those alone set how much each class counts.
at::Tensor fit_softmax(const Examples& train, const at::Tensor& start, double penalty,
                       const dist::World& world, const at::Tensor& class_weights = {});

at::Tensor softmax_logits(const at::Tensor& features, const at::Tensor& weights);

struct ProbeResult : Accuracy {
  at::Tensor guesses;  // int64 [this rank's test images], on the CPU
};

// Fits that to the standardised training features with a small penalty, and scores it on the test
// features. It standardises both in place. The features stay on their ranks, and every rank gets
// the result. Throws Interrupted on a stop signal.
ProbeResult linear_probe(const Labelled& train, const Labelled& test, int64_t classes,
                         const dist::World& world);

}  // namespace swav::eval

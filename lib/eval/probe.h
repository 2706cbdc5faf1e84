#pragma once

#include "eval/knn.h"

namespace swav::eval {

// Softmax regression by L-BFGS from `start`, which like the result is [features + 1, classes] with
// the biases last. It minimises the summed loss plus `penalty` times half the squared weights.
at::Tensor fit_softmax(const Labelled& train, const at::Tensor& start, double penalty,
                       const dist::World& world);

at::Tensor softmax_logits(const at::Tensor& features, const at::Tensor& weights);

// Fits that to the standardised training features with a small penalty, and scores it on the test
// features. It standardises both in place. The features stay on their ranks, and every rank gets
// the result. Throws Interrupted on a stop signal.
Accuracy linear_probe(const Labelled& train, const Labelled& test, int64_t classes,
                      const dist::World& world);

}  // namespace swav::eval

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ATen/core/Tensor.h>

#include "distributed/group.h"

namespace swav::tasks {

// `labels` with each one `times` in a row, as an image's crops are.
std::vector<int64_t> repeat_each(std::span<const int64_t> labels, int64_t times);

// Every rank's labels in rank order. Each has equally many, and `hosts` is a CPU group.
std::vector<int64_t> gather_labels(std::span<const int64_t> labels, const dist::Group& hosts);

// Cross-entropy of each row, with the `classes` columns shared out among `holders`, which all have
// the same rows. `truth` is the true class's logit on the rank that holds it, and 0 elsewhere.
// Two numbers a row cross the network. Gradients are summed as by ops::gather_with_gradient.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& truth, int64_t classes,
                         double smoothing, const dist::Group& holders);

}  // namespace swav::tasks

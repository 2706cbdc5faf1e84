#pragma once

#include <span>
#include <vector>

#include <ATen/core/Tensor.h>

namespace swav::commands {

struct FittedPatchClassifier {
  at::Tensor weight;  // [classes, width]
  at::Tensor bias;
  int64_t pooled;  // patches, whose scores are averaged
  double penalty;
  std::vector<int64_t> guesses;  // as in eval::FittedClassifier
};

// The layer of tasks/classification/patch_head.h, for whitened `patches` [images, patches, width].
// `labels` are on the CPU, and `folds` are from eval::deal_folds(). Throws Interrupted on a stop
// signal.
FittedPatchClassifier fit_patch_classifier(const at::Tensor& patches, const at::Tensor& labels,
                                           int64_t classes, std::span<const int> folds);

}  // namespace swav::commands

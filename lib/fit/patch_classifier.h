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
  std::vector<int64_t> guesses;         // as in eval::FittedClassifier
  std::vector<double> evidence_floors;  // as in eval::TaskHead
};

// The layer of tasks/classification/patch_head.h. Each of `copies` holds whitened patches [images,
// patches, width] of the same images, and the guesses are for the first. `labels` are on the CPU,
// and `folds` are from eval::deal_folds(). Throws Interrupted on a stop signal.
FittedPatchClassifier fit_patch_classifier(std::span<const at::Tensor> copies,
                                           const at::Tensor& labels, int64_t classes,
                                           std::span<const int> folds);

}  // namespace swav::commands

#pragma once

#include "distributed/group.h"

namespace swav::tasks {

// One minus the soft Dice coefficient (Milletari et al., 2016) over the global batch, as nnU-Net
// has it: the mean over all classes but `background`. It is this rank's part, as for global_mean().
// The logits [images, classes, rows, columns] are enlarged to the uint8 masks.
at::Tensor dice_loss(const at::Tensor& logits, const at::Tensor& masks, int background,
                     bool aligns_corners, const dist::Group& ranks);

}  // namespace swav::tasks

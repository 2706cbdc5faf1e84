#pragma once

#include <array>

#include "config/section.h"
#include "methods/method.h"

namespace swav::methods {

struct MaskingOptions {
  std::array<double, 2> ratio = {0.1, 0.5};
  std::array<double, 2> drop_path = {0, 0};

  void read(config::Section section);
};

// Draws what a transformer student does not get in a step: patches of the first view, which a
// learned token replaces, and branches of its blocks. They depend on the seed, the step and an
// image's position in the global batch alone.
class Masker {
 public:
  // Refuses to mask anything of another kind of backbone.
  Masker(const MaskingOptions& options, bool masks_patches, const Context& context);

  // One for each view.
  std::vector<nn::Masking> draw(const Step& step);

  // The last masks' patches in a map of the first view: [masked patches, channels].
  at::Tensor masked_patches(const at::Tensor& map) const {
    return map.permute({0, 2, 3, 1}).flatten(0, 2).index_select(0, indices_);
  }

  // With these, a sum over those is the mean over all the view's crops of each one's own mean.
  const at::Tensor& patch_weights() const { return weights_; }

  // Of an image, over many steps.
  double mean_masked_patches() const;

 private:
  at::Tensor draw_patches(const at::Tensor& view, int64_t step);
  at::Tensor draw_branches(int64_t images, int64_t crops, int64_t step) const;

  MaskingOptions options_;
  Context context_;
  at::Tensor token_;  // undefined if no patches are masked
  at::Tensor indices_;
  at::Tensor weights_;
};

}  // namespace swav::methods

#pragma once

#include <cstdint>
#include <vector>

#include "methods/teacher.h"

namespace swav::methods {

struct TargetOptions {
  std::vector<int64_t> stages = {2, 3, 4};
  int orientations = 1;
  double whitening = 0.75;
  int dimensions = 256;

  void read(config::Section section);
};

// What the teachers make of each whole image, computed again only if they or the images change: the
// summaries of their stages side by side, centred, partly whitened, and cut to their main
// components. Each rank keeps its share of the images', in float16.
class TeacherTargets {
 public:
  // The teachers outlive it.
  TeacherTargets(TargetOptions options, std::vector<const Teacher*> teachers,
                 const Context& context);

  // Computes those that are missing, a chunk of images at a time.
  void fill(const Preparation& preparation);

  // float32 [images, dimensions] of unit length, or zeros for an image that was broken. All ranks
  // call it, with equally many images.
  at::Tensor of(std::span<const int64_t> images) const;

 private:
  uint64_t key_of_teachers() const;
  uint64_t key_of_images() const;
  at::Tensor summarise(const model::Model& teacher, const at::Tensor& views, nn::Pass& pass) const;
  eval::FeatureBatch summarise_chunk(std::span<const int64_t> images,
                                     const device::Hardware& hardware,
                                     const std::function<void(int64_t)>& progress) const;
  void fit(const at::Tensor& rows);

  TargetOptions options_;
  std::vector<const Teacher*> teachers_;
  Context context_;
  dist::Share share_;
  std::vector<int64_t> widths_;  // of the summaries, in their order
  at::Tensor mean_;              // [all widths]
  at::Tensor projection_;        // [all widths, dimensions]
  at::Tensor bank_;              // [this rank's images, dimensions]
  at::Tensor filled_;  // on the CPU: a key of all that they depend on, and the images done with it
  bool is_checked_ = false;  // that key, in this process
};

}  // namespace swav::methods

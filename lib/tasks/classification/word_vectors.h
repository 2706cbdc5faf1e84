#pragma once

#include "tasks/task.h"

namespace swav::tasks {

struct WordVectorOptions {
  std::optional<fs::path> file;
  std::array<double, 3> margins = {0.4, 0.6, 0.8};

  void read(config::Section section);
};

// The unbiased centred kernel alignment of two matrices with a row for each of at least 4 images.
at::Tensor alignment(const at::Tensor& some, const at::Tensor& others);

// Draws a backbone's last three maps towards the geometry of the classes' names (Gupta et al.,
// "ViCo", 2019).
class WordVectorLoss {
 public:
  WordVectorLoss(const WordVectorOptions& options, const Context& context);

  // Over the global batch, and the same on every rank.
  at::Tensor loss(const std::vector<at::Tensor>& maps, std::span<const int64_t> labels) const;

 private:
  std::array<double, 3> margins_;
  const dist::Group& ranks_;
  at::Tensor vectors_;  // [classes, dimensions]
};

}  // namespace swav::tasks

#pragma once

#include <cstdint>
#include <span>

#include "dataset/image_set.h"
#include "train/job.h"

namespace swav::train {

// The images that the loader has had to replace. They are in the state, so a resumed run does
// not warn of them again.
class BrokenImages {
 public:
  BrokenImages(const Job& job, const dist::World& world, State& state);

  // Whether any of this rank's `broken` is new.
  bool has_new(std::span<const dataset::Broken> broken) const;

  // Called by all ranks together. Warns of the new ones.
  void add(std::span<const dataset::Broken> broken);

  int64_t count() const { return count_.item<int64_t>(); }

  bool are_too_many() const;
  [[noreturn]] void refuse() const;

  // After refuse() the user may have repaired them, so the count starts again.
  void reset_if_too_many();

 private:
  bool contains(int64_t image) const;

  const Job& job_;
  const dist::World& world_;
  at::Tensor bits_;  // one for each image, on the CPU
  at::Tensor count_;
};

}  // namespace swav::train

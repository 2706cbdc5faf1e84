#pragma once

#include <cstdint>
#include <vector>

#include "dataset/image_set.h"
#include "eval/points.h"

namespace swav::eval {

// Two images of one object, numbered over the sets one after the other.
struct Match {
  int64_t one;
  int64_t other;
  double score;  // the phase correlation of their fine detail, or 1 for an edited copy
};

// Repeated shots, which may be shifted or differently lit, and resized or edited copies. Each
// image is compared with those that look most like it when small, and with its nearest by any
// `features`, which are on the CPU. It is the work of this process alone. Throws
// Interrupted on a stop signal.
std::vector<Match> find_shots(const std::vector<dataset::ImageSet>& sets,
                              const std::optional<Points>& features = {});

}  // namespace swav::eval

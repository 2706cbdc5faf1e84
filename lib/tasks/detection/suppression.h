#pragma once

#include "eval/metrics/coco.h"

namespace swav::tasks {

constexpr size_t most_detections = 200;  // in one pass through the model

// Sorts them, the best first, and keeps at most that many.
void keep_best(std::vector<eval::Detection>& found, size_t most = most_detections);

// Non-maximum suppression of sorted detections: drops each that has an IoU of 0.5 with a better one
// of its class, and keeps at most that many.
void suppress_overlaps(std::vector<eval::Detection>& found, size_t most = most_detections);

}  // namespace swav::tasks

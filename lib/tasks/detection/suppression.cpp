#include "tasks/detection/suppression.h"

#include <algorithm>

namespace swav::tasks {

void keep_best(std::vector<eval::Detection>& found, size_t most) {
  std::ranges::stable_sort(found, std::greater(), &eval::Detection::score);
  found.resize(std::min(found.size(), most));
}

void suppress_overlaps(std::vector<eval::Detection>& found, size_t most) {
  constexpr double suppressing_overlap = 0.5;
  std::vector<eval::Detection> kept;
  for (const eval::Detection& each : found) {
    if (kept.size() == most) break;
    if (std::ranges::none_of(kept, [&](const eval::Detection& better) {
          return better.box.label == each.box.label &&
                 better.box.iou(each.box) >= suppressing_overlap;
        }))
      kept.push_back(each);
  }
  found = std::move(kept);
}

}  // namespace swav::tasks

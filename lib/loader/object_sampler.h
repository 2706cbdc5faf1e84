#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataset/image_set.h"

namespace swav::loader {

// Gives a share of the rows, Targets::object_crops, to images with objects. Every class is drawn
// equally often, however rare it is, and then one of the images that have it.
class ObjectSampler {
 public:
  struct Choice {
    int64_t image;
    int label;
  };

  // With a share above 0, it looks at the targets of every image.
  explicit ObjectSampler(const dataset::ImageSet& images);

  // Nothing if the row keeps its own image.
  std::optional<Choice> operator()(Random random) const;

 private:
  double share_ = 0;
  std::vector<std::pair<int, std::vector<int64_t>>> images_by_class_;
};

}  // namespace swav::loader

#pragma once

#include "dataset/image_set.h"
#include "tasks/detection/pieces.h"
#include "weights/metadata.h"

namespace swav::tasks {

// The classes whose pieces a detector joins. By default there are none.
class Joining {
 public:
  Joining() = default;

  // For a detector that learns from crops of that width and height, which are parts of the `images`
  // as `view` shows them. Joining cannot tell two long objects that overlap from the pieces of one.
  // It is therefore for the classes in which it would mend more of these objects than it merges.
  Joining(const dataset::ImageSet& images, const image::DenseView& view,
          std::array<double, 2> crop);

  explicit Joining(const formats::Metadata& stored);
  void store(formats::Metadata& metadata) const;

  // For boxes that are shares of an image of that size.
  Pieces pieces_in(const image::DenseView& view, int width, int height) const;

 private:
  std::array<double, 2> crop_{};
  std::set<int> labels_;
};

}  // namespace swav::tasks

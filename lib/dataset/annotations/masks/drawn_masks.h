#pragma once

#include "dataset/annotations/boxes/boxes.h"
#include "dataset/annotations/masks/masks.h"

namespace swav::dataset {

// Masks that are drawn from the outlines in COCO, CVAT, labelme or YOLO files. Whatever no object
// covers has class 0.
class DrawnMasks {
 public:
  struct Summary {
    MaskCode code;
    std::vector<int64_t> class_pixels;
    std::vector<int64_t> areas;  // sorted
    uint64_t digest = 0;         // of the masks' pixels
    std::vector<std::string> notes;
  };

  // Draws each mask once. Throws as Boxes::open() does, and InputError if there are no outlines or
  // their classes do not suit the options.
  DrawnMasks(const ImageSet& all, const std::optional<fs::path>& source,
             const MaskOptions& options);

  // Those that have a mask, with Boxes.
  const ImageSet& images() const { return images_; }
  const Summary& summary() const { return summary_; }

  Mask draw(int64_t entry) const;

 private:
  void match_classes(const MaskOptions& options);
  void draw_all();

  // Returns how many objects cover no pixel.
  int64_t draw(int64_t entry, Mask& mask) const;

  ImageSet images_;
  Summary summary_;
  std::vector<uint8_t> classes_;       // by category
  std::vector<Placement> placements_;  // by entry
};

}  // namespace swav::dataset

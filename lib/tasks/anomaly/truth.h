#pragma once

#include "dataset/annotations/masks/mask_files.h"
#include "eval/task_head.h"

namespace swav::tasks {

// Whether a class has a usual name for good parts, such as `good` or `OK`, or else `own_name`.
bool names_normal_class(const std::string& name, const std::string& own_name = "");

// For a category of MVTec AD, or a set laid out like one, that part of it. Otherwise `source`.
fs::path mvtec_part(const fs::path& source, const fs::path& part);

// Which images of a labelled set are anomalies, and where.
class AnomalyTruth {
 public:
  // `stored_name` is that of the folder that the detector learned from. Throws InputError unless a
  // class is the normal one.
  AnomalyTruth(const eval::LabelledImages& data, const std::string& stored_name);

  // With notes on what has no mask.
  const dataset::ImageSet& images() const { return images_; }

  bool is_anomaly(int64_t label) const { return is_anomaly_.at(label); }
  bool has_masks() const { return masks_.has_value(); }

  // For an image of images() or of a subset: 1 for each pixel of a defect, and else 0. It is empty
  // for an anomaly without a mask. Throws BrokenImage if the mask has another size.
  std::vector<uint8_t> defects(const dataset::ImageSet& set, int64_t image,
                               const image::Image& picture) const;

 private:
  void find_masks(std::optional<fs::path> folder);

  dataset::ImageSet images_;
  std::vector<bool> is_anomaly_;  // by class
  std::optional<dataset::MaskFiles> masks_;
  std::unordered_map<int64_t, int64_t> mask_of_entry_;
};

}  // namespace swav::tasks

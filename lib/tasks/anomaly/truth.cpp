#include "tasks/anomaly/truth.h"

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/annotations/masks/mask_stats.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"

namespace swav::tasks {
namespace {

using dataset::storage::is_folder;

std::string without_gaps(const std::string& name) {
  std::string key = fold(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

}  // namespace

bool names_normal_class(const std::string& name, const std::string& own_name) {
  const std::string key = without_gaps(name);
  return (!own_name.empty() && key == without_gaps(own_name)) ||
         dataset::is_one_of(key, {"good", "normal", "nominal", "ok", "pass", "healthy", "free",
                                  "defectfree", "nodefect", "nondefective"});
}

fs::path mvtec_part(const fs::path& source, const fs::path& part) {
  return is_folder(source / "train/good") && is_folder(source / "test") ? source / part : source;
}

AnomalyTruth::AnomalyTruth(const eval::LabelledImages& data, const std::string& stored_name)
    : images_(
          dataset::ImageSet::open_labelled(mvtec_part(data.images, "test")).read_as(data.reading)) {
  dataset::NameSample names;
  for (const std::string& name : images_.classes()) {
    names.add(name);
    is_anomaly_.push_back(data.normal_class.empty()
                              ? !names_normal_class(name, stored_name)
                              : without_gaps(name) != without_gaps(data.normal_class));
  }
  if (std::ranges::all_of(is_anomaly_, std::identity())) {
    throw InputError(
        "{} has the classes {}, and none is named {}; name the class of the good images with "
        "--normal",
        images_.source().string(), names.text(),
        data.normal_class.empty() ? "good, normal or ok" : data.normal_class);
  }
  if (data.reading.tile == 0) find_masks(data.annotations);
}

// Only anomalies are paired, since MVTec's good images have no masks and the same names.
void AnomalyTruth::find_masks(std::optional<fs::path> folder) {
  std::vector<int64_t> places;
  for (int64_t image = 0; image < images_.size(); ++image) {
    if (is_anomaly(images_.label(image))) places.push_back(image);
  }
  if (places.empty()) return;
  const dataset::ImageSet anomalies = images_.subset(places);
  for (const char* way : {"ground_truth", "../ground_truth"}) {
    const fs::path usual = (absolute_path(images_.source()) / way).lexically_normal();
    if (!folder && is_folder(usual)) folder = usual;
  }
  if (!folder && !dataset::MaskFiles::are_beside(anomalies)) return;
  masks_ = dataset::MaskFiles::find(anomalies, folder);
  dataset::NameSample lacking;
  for (int64_t image = 0; image < anomalies.size(); ++image) {
    if (masks_->of_image[image] < 0) {
      lacking.add(anomalies.name(image));
    } else {
      mask_of_entry_[anomalies.entry(image)] = masks_->of_image[image];
    }
  }
  std::vector<std::string> notes;
  lacking.note(notes, "pixel AUROC leaves out {} without a mask: {}", lacking.counted("image"));
  images_ = images_.with_targets(nullptr, notes);
}

std::vector<uint8_t> AnomalyTruth::defects(const dataset::ImageSet& set, int64_t image,
                                           const image::Image& picture) const {
  std::vector<uint8_t> flags(int64_t{picture.width} * picture.height);
  if (!is_anomaly(set.label(image))) return flags;
  const auto file = mask_of_entry_.find(set.entry(image));
  if (!masks_ || file == mask_of_entry_.end()) return {};
  const dataset::StoredMask mask(masks_->files, file->second);
  if (mask.raster.width != picture.width || mask.raster.height != picture.height) {
    throw image::BrokenImage("its size is {} x {}, and its mask's {} x {}", picture.width,
                             picture.height, mask.raster.width, mask.raster.height);
  }
  // Where white marks the defects, dark grey is the blur at their edges. Otherwise each value but 0
  // is a defect, or a kind of one.
  const bool has_white = mask.raster.palette.empty() && std::ranges::max(mask.raster.values) >= 250;
  const dataset::MaskValue least = has_white ? 128 : 1;
  for (int64_t pixel = 0; pixel < std::ssize(flags); ++pixel)
    flags[pixel] = mask.at(pixel) >= least;
  return flags;
}

}  // namespace swav::tasks

#include "loader/layout.h"

namespace swav::loader {

Layout::Layout(const image::Views& views, int64_t max_images) : images(max_images) {
  if (const auto* center = std::get_if<image::CenterCrop>(&views)) {
    runs.push_back({.size = center->size, .crops = 1});
  } else {
    int crop = 0;
    for (const image::CropGroup& group : std::get<std::vector<image::CropGroup>>(views)) {
      if (runs.empty() || runs.back().size != group.size) {
        runs.push_back({.size = group.size, .first_crop = crop});
      }
      runs.back().crops += group.count;
      crop += group.count;
    }
  }
  for (Run& run : runs) {
    run.offset = bytes;
    bytes += (images * run.crops * run.crop_bytes() + 63) / 64 * 64;
  }
}

}  // namespace swav::loader

#include "predict/volume_masks.h"

#include <algorithm>

#include "base/log.h"
#include "image/format.h"
#include "image/volume.h"

namespace swav::commands {

std::vector<VolumeMask> plan_volume_masks(const dataset::ImageSet& images,
                                          const eval::DenseHead& head,
                                          std::span<const eval::OutputPaths> paths) {
  std::vector<VolumeMask> masks;
  const dataset::ImageSet files = images.without_slices();
  for (int64_t first = 0; first < images.size(); ++first) {
    if (images.slice(first) != 0 || images.tile(first) ||
        !image::has_extension(files.name(first), " nii "))
      continue;
    std::string name = paths[first].name("masks", ".png");
    if (std::ranges::count(head.files_for(paths[first]), name) == 0) continue;
    int slices = 1;
    while (first + slices < images.size() && images.slice(first + slices) == slices &&
           images.file_number(first + slices) == images.file_number(first))
      ++slices;
    if (slices != images.volume(first).slices) continue;
    const std::string position = images.position(first);
    name.erase(name.rfind(position), position.size());
    masks.push_back({fs::path(name).replace_extension(".nii.gz"), first, slices});
  }
  return masks;
}

void write_volume_mask(const VolumeMask& mask, const dataset::ImageSet& images,
                       std::span<const eval::OutputPaths> paths) {
  const fs::path& folder = paths[mask.first].folder;
  for (const eval::OutputPaths& slice : paths.subspan(mask.first, mask.slices)) {
    if (fs::exists(folder / slice.name("masks", ".png"))) continue;
    log::warn("wrote no {}, since {} has no mask", mask.name, slice.file_name);
    return;
  }
  const auto classes_of = [&](int slice) {
    image::Raster raster;
    image::decode_raster(read_file(folder / paths[mask.first + slice].name("masks", ".png")),
                         raster, image::Palette::indices);
    return std::move(raster.values);
  };
  images.open_file(mask.first, [&](const image::FilePart& file) {
    write_atomically(folder / mask.name, image::encode_nifti_mask(file, classes_of));
  });
}

}  // namespace swav::commands

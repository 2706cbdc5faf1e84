#include "dataset/annotations/masks/mask_files.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/url.h"
#include "dataset/annotations/pairing.h"
#include "dataset/sources/shards.h"
#include "dataset/sources/storage.h"

namespace swav::dataset {
namespace {

constexpr auto mask_folders = std::to_array<std::string_view>(
    {"masks", "mask", "annot", "labels", "annotations", "SegmentationClass", "gtFine"});

// Beside lossless masks, any others are mostly pictures of them.
std::vector<std::string> masks_below(const fs::path& folder) {
  if (!is_packed(folder)) {
    std::vector<std::string> names = files_below(folder, " png tif tiff bmp gif npy pgm ppm nii ");
    return names.empty() ? files_below(folder, " jpg jpeg webp ") : names;
  }
  const NameList packed = read_shard_index(folder).names;
  std::vector<std::string> names(packed.size());
  for (int64_t i = 0; i < packed.size(); ++i) names[i] = packed[i];
  return names;
}

std::vector<Place> mask_places(const ImageSet& images) {
  if (images.file(0).empty() && storage::exists(images.listing().base / packed_masks_name))
    return {place_of_all(images, images.listing().base / packed_masks_name)};
  return places_beside(images, mask_folders,
                       [](const fs::path& folder) { return !masks_below(folder).empty(); });
}

// Each is turned by its own affine, so a mask with another would be mirrored or shifted.
void require_same_grid(const ImageSet& images, int64_t image, const ImageSet& masks, int64_t mask) {
  const image::Volume& own = images.volume(image);
  const image::Volume& other = masks.volume(mask);
  if (own.has_same_grid(other)) return;
  throw InputError(
      "the mask {} does not lie where {} does: {}; save it with the image's shape and affine",
      masks.name(mask), images.name(image),
      own.slices == other.slices ? "their affines differ"
                                 : fmt::format("it has {}, and the image {}",
                                               count_of(other.slices, "slice"), own.slices));
}

}  // namespace

MaskFiles MaskFiles::find(const ImageSet& images, const std::optional<fs::path>& folder) {
  const ImageSet whole = images.whole_files();
  MaskFiles found = find_whole(whole, folder);
  const ImageSet listed = std::exchange(found.files, found.files.with_slices());
  if (images.listing().origins.empty() && found.files.listing().origins.empty()) return found;

  std::map<int64_t, int64_t> first_slices;  // by the mask's file
  for (int64_t mask = found.files.size() - 1; mask >= 0; --mask) {
    const std::vector<Origin>& origins = found.files.listing().origins;
    first_slices[origins.empty() ? mask : origins[mask].listed] = mask;
  }
  const ImageSet masks = found.files.without_slices();
  std::map<int64_t, int64_t> by_file;  // the first slice of its mask
  for (int64_t file = 0; file < whole.size(); ++file) {
    const int64_t mask = found.of_image[file];
    if (mask < 0) continue;
    if (!first_slices.contains(mask))
      throw InputError("the mask {} has no pixels; save it as an image", listed.name(mask));
    require_same_grid(whole, file, masks, first_slices.at(mask));
    by_file[whole.file_number(file)] = first_slices.at(mask);
  }
  found.of_image.assign(images.size(), -1);
  for (int64_t image = 0; image < images.size(); ++image) {
    if (const auto first = by_file.find(images.file_number(image)); first != by_file.end())
      found.of_image[image] = first->second + std::max(images.slice(image), 0);
  }
  return found;
}

MaskFiles MaskFiles::find_whole(const ImageSet& images, const std::optional<fs::path>& folder) {
  const std::vector<Place> places =
      folder ? std::vector{place_of_all(images, *folder)} : mask_places(images);
  if (places.empty())
    throw NothingPairs(
        "found no masks or polygons beside {}; name their folder, even if it is that of the "
        "images, in data.targets, method.validation_targets or --targets",
        images.source().string());
  Pairing pairing = pair_files(images, places, masks_below, "mask");
  const fs::path first = absolute_path(places[0].folder);
  Listing listing{.base = first};
  if (is_packed(first)) {
    listing = read_shard_index(first);
  } else {
    for (const fs::path& file : pairing.files) {
      if (!file.empty()) listing.names.append(file.native());
    }
  }
  std::map<fs::path, int64_t> numbers;
  for (int64_t i = 0; i < listing.names.size(); ++i) numbers[path_in(first, listing.names[i])] = i;
  MaskFiles found{{places[0].folder, std::move(listing)}, {}, std::move(pairing.notes)};
  for (const fs::path& file : pairing.files)
    found.of_image.push_back(file.empty() ? -1 : numbers.at(file));
  return found;
}

bool MaskFiles::are_beside(const ImageSet& images) { return !mask_places(images).empty(); }

bool names_masks(std::string_view folder) {
  return std::ranges::any_of(
      mask_folders, [&](std::string_view name) { return lowercase(name) == lowercase(folder); });
}

}  // namespace swav::dataset

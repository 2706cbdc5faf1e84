#include "dataset/annotations/mask_files.h"

#include <algorithm>
#include <map>

#include "base/text.h"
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
    std::vector<std::string> names = files_below(folder, " png tif tiff bmp gif npy pgm ppm ");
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

}  // namespace

MaskFiles MaskFiles::find(const ImageSet& images, const std::optional<fs::path>& folder) {
  const std::vector<Place> places =
      folder ? std::vector{place_of_all(images, *folder)} : mask_places(images);
  if (places.empty())
    throw InputError(
        "found no masks beside {}; name their folder in data.targets, method.validation_targets or "
        "--targets",
        images.source().string());
  Pairing pairing = pair_files(images, places, masks_below, "mask");
  const fs::path first = fs::absolute(places[0].folder);
  Listing listing{.base = first};
  if (is_packed(first)) {
    listing = read_shard_index(first);
  } else {
    for (const fs::path& file : pairing.files) {
      if (!file.empty()) listing.names.append(file.native());
    }
  }
  std::map<fs::path, int64_t> numbers;
  for (int64_t i = 0; i < listing.names.size(); ++i) numbers[first / listing.names[i]] = i;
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

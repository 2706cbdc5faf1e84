#pragma once

#include "dataset/image_set.h"
#include "dataset/listing.h"

// DICOM and NIfTI files, whose headers decide which images a set has.
namespace swav::dataset {

// The header of each chosen image's file. There is none for another format, or for a broken file,
// which is reported when it is read.
using Volumes = std::vector<std::optional<image::Volume>>;
Volumes read_headers(const ImageSet& set, std::span<const int64_t> chosen);

// Takes the number off each name such as `scan.nii#z012`, and keeps it in the origins.
Listing with_named_slices(Listing listing);

// The set's listing with an entry for each slice of a volume, none for a file with no pixels, and
// each file's header. Nothing if it has no such files.
std::optional<Listing> list_slices(const ImageSet& files);

// A shuffle of more slices than the disk cache holds would decode a whole volume for nearly each.
// Throws InputError for such a set.
void require_room_for_slices(const ImageSet& images);

// That slice, as image::encode_slice() has it. A volume can only be decoded whole, so the disk
// cache keeps its other slices under its `stamp`. Throws BrokenImage.
std::string read_slice(uint64_t stamp, int slice, const std::function<std::string()>& read_file);

}  // namespace swav::dataset

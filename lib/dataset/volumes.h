#pragma once

#include "dataset/image_set.h"
#include "dataset/listing.h"

// DICOM and NIfTI files, whose headers decide which images a set has.
namespace swav::dataset {

// Takes the number off each name such as `scan.nii#z012`, and keeps it in the origins.
Listing with_named_slices(Listing listing);

// The set's listing with an entry for each slice of a volume, none for a file with no pixels, and
// each file's patient. Nothing if it has no such files.
std::optional<Listing> list_slices(const ImageSet& files);

// Whether several studies all have one patient ID, as after anonymising. That ID then says nothing.
bool have_one_patient_id(std::span<const ImageSet> sets);

// A shuffle of more slices than the disk cache holds would decode a whole volume for nearly each.
// Throws InputError for such a set.
void require_room_for_slices(const ImageSet& images);

// That slice, as image::encode_slice() has it. A volume can only be decoded whole, so the disk
// cache keeps its other slices under its `stamp`. Throws BrokenImage.
std::string read_slice(uint64_t stamp, int slice, const std::function<std::string()>& read_file);

}  // namespace swav::dataset

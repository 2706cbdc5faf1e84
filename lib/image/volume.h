#pragma once

#include <array>
#include <functional>

#include "image/raster.h"

// Medical files, which may hold many slices or frames, or no image at all. What cannot be read
// throws BrokenImage, whose message never quotes a header.
namespace swav::image {

// What such a file's header tells.
struct Volume {
  int slices = 0;
  bool is_sliced = false;  // Its slices are named by their numbers, even if there is one.
  bool is_mri = false;     // by DICOM's modality
  double slice_bytes = 0;  // about, as encode_slice() gives them
  // Hashes of DICOM's identifiers, or 0. They must reach no output, since a short ID can be
  // guessed.
  uint64_t patient = 0;
  uint64_t study = 0;
  // Where NIfTI's first and last voxels lie in millimetres, once they are in the canonical order.
  std::array<double, 6> corners{};
  double spacing = 0;  // the finest between voxels

  bool has_same_grid(const Volume& other) const;
};

// Nothing for a file of another format.
std::optional<Volume> describe_volume(const FilePart& file);

// Gives each slice in turn.
using UseSlice = std::function<void(const Raster& slice)>;
void decode_slices(std::string_view bytes, const UseSlice& use);

// A slice as the bytes of an image file, which decode() and decode_raster() take.
std::string encode_slice(const Raster& slice);

// A .nii.gz with the geometry of `source`, and none of its text. `classes_of` gives each slice's
// [height, width]. Empty if `source` is no NIfTI file.
std::string encode_nifti_mask(const FilePart& source,
                              const std::function<std::vector<float>(int slice)>& classes_of);

}  // namespace swav::image

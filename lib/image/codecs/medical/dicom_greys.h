#pragma once

#include "image/codecs/codecs.h"
#include "image/codecs/medical/dicom_file.h"

namespace swav::image::dicom {

// From what a grey frame stores to the modality's own units, such as Hounsfield's. The window that
// a file suggests is not applied, since it would give each file a scale of its own.
class Greys {
 public:
  // `elements` outlive it.
  Greys(const Elements& elements, SampleType type, bool is_inverted);

  void interpret(Raster& frame, size_t number) const;

 private:
  float stored(int word) const;
  void mark_padding(Raster& frame) const;
  void look_up(const Elements& table, Raster& frame) const;
  Scale scale_of(size_t number) const;

  const Elements& elements_;
  std::vector<Elements> of_frames_;
  bool is_signed_;
  bool is_inverted_;
  int bits_;
  bool has_spare_bits_;
};

}  // namespace swav::image::dicom

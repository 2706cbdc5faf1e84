#pragma once

#include <istream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gdcmDataSet.h>

// What the DICOM codec needs to read a file's elements with GDCM.
namespace swav::image::dicom {

// No other element is looked at, besides those that GDCM needs for the pixels.
enum DicomTag : uint32_t {
  transfer_syntax = 0x00020010,
  modality = 0x00080060,
  patient_id = 0x00100020,
  patient_id_issuer = 0x00100021,
  study_uid = 0x0020000D,
  samples_per_pixel = 0x00280002,
  frame_count = 0x00280008,
  image_rows = 0x00280010,
  image_columns = 0x00280011,
  bits_allocated = 0x00280100,
  bits_stored = 0x00280101,
  pixel_representation = 0x00280103,
  padding_value = 0x00280120,
  padding_limit = 0x00280121,
  rescale_intercept = 0x00281052,
  rescale_slope = 0x00281053,
  modality_lut = 0x00283000,
  lut_descriptor = 0x00283002,
  lut_data = 0x00283006,
  value_transformation = 0x00289145,
  shared_groups = 0x52009229,
  frame_groups = 0x52009230,
  float_pixels = 0x7FE00008,
  double_pixels = 0x7FE00009,
  pixel_data = 0x7FE00010,
};

// The start of a file, as far as its elements are whole and well formed, as a stream. GDCM must see
// no more, since it allocates whatever a damaged length says, fills what is missing with zeros, and
// guesses at other encodings. A deflated file is inflated first, to at most `most` bytes.
class SoundPart : public std::streambuf {
 public:
  SoundPart(std::string_view bytes, uint64_t most);

  bool is_everything() const { return is_everything_; }
  bool is_cut_off() const { return is_cut_off_; }  // by `most`

 protected:
  std::streampos seekoff(std::streamoff offset, std::ios::seekdir from,
                         std::ios::openmode which) override;
  std::streampos seekpos(std::streampos place, std::ios::openmode which) override {
    return seekoff(place, std::ios::beg, which);
  }

 private:
  std::string inflated_;
  bool is_everything_ = false;
  bool is_cut_off_ = false;
};

// A data set, or an item of a sequence. An element that is absent is empty.
class Elements {
 public:
  explicit Elements(const gdcm::DataSet& set) : set_(set) {}

  // A tag is written as 0xGGGGEEEE.
  bool has(uint32_t tag) const { return set_.FindDataElement(gdcm::Tag(tag)); }
  std::string_view bytes(uint32_t tag) const;
  std::string_view text(uint32_t tag) const;                      // without its padding
  std::optional<double> number(uint32_t tag) const;               // the first of a DS or an IS
  std::optional<int> word(uint32_t tag, size_t index = 0) const;  // of a US, or an SS's bits
  std::vector<Elements> items(uint32_t tag) const;
  std::vector<std::string_view> fragments(uint32_t tag) const;  // of compressed pixels

 private:
  gdcm::DataSet set_;
};

}  // namespace swav::image::dicom

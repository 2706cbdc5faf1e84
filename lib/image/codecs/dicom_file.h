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

// Bytes as GDCM takes them. It fills what is missing at the end of a file with zeros, so this
// tells.
class Bytes : public std::streambuf {
 public:
  explicit Bytes(std::string_view bytes);

  bool has_ended_early() const { return has_ended_early_; }

 protected:
  std::streamsize xsgetn(char* into, std::streamsize count) override;
  std::streampos seekoff(std::streamoff offset, std::ios::seekdir from,
                         std::ios::openmode which) override;
  std::streampos seekpos(std::streampos place, std::ios::openmode which) override {
    return seekoff(place, std::ios::beg, which);
  }

 private:
  bool has_ended_early_ = false;
};

// The start of a file, as far as its elements are whole and well formed. GDCM must see no more,
// since it allocates whatever a damaged length says, and then guesses at other encodings.
std::string_view sound_part(std::string_view bytes);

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

 private:
  gdcm::DataSet set_;
};

}  // namespace swav::image::dicom

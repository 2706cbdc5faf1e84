#pragma once

#include <istream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gdcmDataSet.h>

// What the DICOM codec needs to read a file's elements with GDCM.
namespace swav::image::dicom {

// Bytes as GDCM takes them. It fills what is missing at the end of a file with zeros, so this
// tells.
class Stream : private std::streambuf, public std::istream {
 public:
  explicit Stream(std::string_view bytes);

  bool has_ended_early() const { return has_ended_early_; }

 private:
  std::streamsize xsgetn(char* into, std::streamsize count) override;
  std::streampos seekoff(std::streamoff offset, seekdir from, openmode which) override;
  std::streampos seekpos(std::streampos place, openmode which) override {
    return seekoff(place, beg, which);
  }

  bool has_ended_early_ = false;
};

// Whether any compressed pixels end as they should. If not, GDCM would search for their end, and
// allocate whatever lengths it took the data for.
bool has_whole_fragments(std::string_view bytes);

// A data set, or an item of a sequence. An element that is absent is empty.
class Elements {
 public:
  explicit Elements(gdcm::DataSet set) : set_(std::move(set)) {}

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

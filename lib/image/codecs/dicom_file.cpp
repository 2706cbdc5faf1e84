#include "image/codecs/dicom_file.h"

#include <charconv>
#include <cmath>

#include <gdcmSequenceOfItems.h>
#include <gdcmTrace.h>

#include "base/text.h"
#include "image/codecs/codecs.h"

namespace swav::image::dicom {

Bytes::Bytes(std::string_view bytes) {
  // Its messages would quote the file.
  [[maybe_unused]] static const bool is_silent = [] {
    gdcm::Trace::WarningOff();
    gdcm::Trace::ErrorOff();
    return true;
  }();
  char* first = const_cast<char*>(bytes.data());  // A stream buffer only reads them.
  setg(first, first, first + bytes.size());
}

std::streamsize Bytes::xsgetn(char* into, std::streamsize count) {
  constexpr int tag_bytes = 4;  // It finds the end of a whole file by trying to read another.
  const std::streamsize got = std::streambuf::xsgetn(into, count);
  has_ended_early_ = has_ended_early_ || (got < count && count > tag_bytes);
  return got;
}

std::streampos Bytes::seekoff(std::streamoff offset, std::ios::seekdir from,
                              std::ios::openmode /*which*/) {
  const std::streamoff size = egptr() - eback();
  if (from != std::ios::beg) offset += from == std::ios::end ? size : gptr() - eback();
  if (offset < 0 || offset > size) return -1;
  // A long way back, it starts again with another guess at the encoding.
  constexpr int longest_look_ahead = 64;
  if (gptr() - eback() - offset > longest_look_ahead) has_ended_early_ = false;
  setg(eback(), eback() + offset, egptr());
  return offset;
}

bool has_whole_fragments(std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr size_t header_bytes = 8;
  for (size_t at = 0; (at = bytes.find("\xe0\x7f\x10\0O"sv, at)) != std::string_view::npos;) {
    const uint64_t length = number_at(bytes, at + header_bytes, 4, std::endian::little);
    at += header_bytes + 4;
    if (length != UINT32_MAX) {
      at += length;
      continue;
    }
    while (after(bytes, at).starts_with("\xfe\xff\0\xe0"sv))
      at += header_bytes + number_at(bytes, at + 4, 4, std::endian::little);
    if (!after(bytes, at).starts_with("\xfe\xff\xdd\xe0\0\0\0\0"sv)) return false;
  }
  return true;
}

std::string_view Elements::bytes(uint32_t tag) const {
  const gdcm::ByteValue* value =
      has(tag) ? set_.GetDataElement(gdcm::Tag(tag)).GetByteValue() : nullptr;
  return value && value->GetPointer() ? std::string_view(value->GetPointer(), value->GetLength())
                                      : "";
}

std::string_view Elements::text(uint32_t tag) const {
  const std::string_view all = bytes(tag);
  return trim(all.substr(0, all.find('\0')));
}

std::optional<double> Elements::number(uint32_t tag) const {
  std::string_view digits = text(tag);
  if (digits.empty()) return std::nullopt;
  if (digits.starts_with('+')) digits.remove_prefix(1);
  double value = 0;
  const auto [rest, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || !std::isfinite(value) ||
      (rest != digits.end() && *rest != '\\' && *rest != ' '))
    throw BrokenImage("its element ({:04X},{:04X}) is not a number", tag >> 16, tag & 0xffff);
  return value;
}

std::optional<int> Elements::word(uint32_t tag, size_t index) const {
  const std::string_view all = bytes(tag);
  if (all.size() < 2 * index + 2) return std::nullopt;
  return static_cast<int>(number_at(all, 2 * index, 2, std::endian::native));
}

std::vector<Elements> Elements::items(uint32_t tag) const {
  std::vector<Elements> found;
  if (!has(tag)) return found;
  const auto sequence = set_.GetDataElement(gdcm::Tag(tag)).GetValueAsSQ();
  for (size_t i = 1; sequence && i <= sequence->GetNumberOfItems(); ++i)
    found.emplace_back(sequence->GetItem(i).GetNestedDataSet());
  return found;
}

}  // namespace swav::image::dicom

#include "image/codecs/medical/dicom_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include <gdcmSequenceOfFragments.h>
#include <gdcmSequenceOfItems.h>
#include <gdcmTrace.h>

#include "base/text.h"
#include "image/codecs/codecs.h"
#include "image/codecs/gzip.h"

namespace swav::image::dicom {
namespace {

constexpr uint64_t preamble_bytes = 128;
constexpr std::string_view explicit_syntax = "1.2.840.10008.1.2.1";
constexpr std::string_view deflated_syntax = "1.2.840.10008.1.2.1.99";

std::string_view bytes_of(const gdcm::ByteValue* value) {
  return value && value->GetPointer() ? std::string_view(value->GetPointer(), value->GetLength())
                                      : "";
}

// GDCM follows the lengths of a JPEG 2000 stream's markers without checking them.
bool has_sound_markers(std::string_view stream) {
  constexpr uint64_t start_of_data = 0xFF93;
  if (after(stream, 4).starts_with("jP  ")) {
    for (uint64_t size = 0; !after(stream, 4).starts_with("jp2c"); stream = after(stream, size)) {
      size = number_at(stream, 0, 4);
      if (size < 8 || size >= stream.size()) return false;
    }
    stream = after(stream, 8);
  }
  if (!stream.starts_with("\xff\x4f")) return false;
  uint64_t at = 2;
  for (; number_at(stream, at, 2) != start_of_data; at += 2 + number_at(stream, at + 2, 2)) {
    const uint64_t marker = number_at(stream, at, 2);
    if (marker < 0xFF50 || marker > 0xFF90 || number_at(stream, at + 2, 2) < 2) return false;
  }
  return true;
}

// Steps over elements, and into sequences, by their lengths alone.
struct Walk {
  std::string_view bytes;
  uint64_t at;
  std::endian order = std::endian::little;
  bool is_explicit = true;
  int depth = 0;              // of open sequences with no length
  int unknown_depth = 0;      // of one whose type is UN, so that its elements have none; or 0
  uint64_t sequence_end = 0;  // of those that have a length
  bool is_in_pixels = false;  // whose items are fragments
  int64_t fragments = 0;
  bool is_jpeg_2000 = false;

  bool has_type_among(std::string_view types) const {
    const std::string_view type = after(bytes, at + 4).substr(0, 2);
    return type.size() == 2 && type[0] != ' ' && type[1] != ' ' &&
           types.find(type) != std::string_view::npos;
  }
  bool has_long_type() const { return has_type_among("OB OD OF OL OV OW SQ SV UC UN UR UT UV"); }
  bool has_type() const {
    return has_long_type() ||
           has_type_among("AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US");
  }

  bool step_over_item(uint64_t tag) {
    const uint64_t length = number_at(bytes, at + 4, 4, order);
    at += 8;
    if (tag == 0xFFFEE0DD) {
      if (depth == unknown_depth) unknown_depth = 0;
      is_in_pixels = false;
      return depth-- > 0 && length == 0;
    }
    if (length == UINT32_MAX) return !is_in_pixels;
    if (at + length > bytes.size()) return false;
    if (!is_in_pixels) return true;
    const std::string_view fragment = bytes.substr(std::exchange(at, at + length), length);
    // The first item is a table of offsets.
    const bool starts_frame = ++fragments == 2 || fragment.starts_with("\xff\x4f\xff\x51");
    return !is_jpeg_2000 || !starts_frame || has_sound_markers(fragment);
  }

  // False at the end, or at a fault.
  bool step() {
    if (at + 8 > bytes.size()) return false;
    const uint64_t tag = number_at(bytes, at, 2, order) << 16 | number_at(bytes, at + 2, 2, order);
    if (tag >> 16 == 0xFFFE) return step_over_item(tag);
    const bool is_typed = is_explicit && unknown_depth == 0;
    if (is_in_pixels || (is_typed && !has_type())) return false;
    const bool is_sequence = is_typed && has_type_among("SQ");
    const bool is_unknown = is_typed && has_type_among("UN");
    const bool is_short = is_typed && !has_long_type();
    at += is_typed && !is_short ? 12 : 8;
    const uint64_t length =
        is_short ? number_at(bytes, at - 2, 2, order) : number_at(bytes, at - 4, 4, order);
    if (length == UINT32_MAX) {
      ++depth;
      is_in_pixels = tag == pixel_data;
      fragments = 0;
      if (is_unknown) unknown_depth = depth;
      return true;
    }
    if (at + length > bytes.size()) return false;
    if (is_sequence) sequence_end = std::max(sequence_end, at + length);
    at += is_sequence ? 0 : length;
    return true;
  }
};

// The length of the sound part. `inflated` gets the file as if it had not been deflated, if it was.
uint64_t measure_sound_part(std::string_view bytes, uint64_t most, std::string& inflated) {
  Walk walk{bytes, after(bytes, preamble_bytes).starts_with("DICM") ? preamble_bytes + 4 : 0};
  std::string_view syntax;
  while (number_at(bytes, walk.at, 2, std::endian::little) == 2) {
    const uint64_t start = walk.at;
    if (!walk.step()) return start;
    if (number_at(bytes, start + 2, 2, std::endian::little) == 0x10)
      syntax = bytes.substr(start + 8, walk.at - start - 8);
  }
  if (syntax.starts_with(deflated_syntax)) {
    const std::string elements = inflate_raw(after(bytes, walk.at), most);
    inflated = std::string(bytes.substr(0, walk.at)) + elements;
    std::fill_n(&inflated[syntax.data() - bytes.data() + explicit_syntax.size()],
                syntax.size() - explicit_syntax.size(), '\0');
    walk.bytes = inflated;
  }
  if (number_at(walk.bytes, walk.at, 1) == 0) walk.order = std::endian::big;
  walk.is_jpeg_2000 =
      syntax.starts_with("1.2.840.10008.1.2.4.9") || syntax.starts_with("1.2.840.10008.1.2.4.20");
  walk.is_explicit = walk.has_type();
  uint64_t sound = walk.at;
  while (walk.step()) {
    if (walk.depth == 0 && walk.at >= walk.sequence_end) sound = walk.at;
  }
  return sound;
}

}  // namespace

SoundPart::SoundPart(std::string_view bytes, uint64_t most) {
  // Its messages would quote the file.
  [[maybe_unused]] static const bool is_silent = [] {
    gdcm::Trace::WarningOff();
    gdcm::Trace::ErrorOff();
    return true;
  }();
  const uint64_t size = measure_sound_part(bytes, most, inflated_);
  if (!inflated_.empty()) bytes = inflated_;
  is_cut_off_ = inflated_.size() >= most;
  is_everything_ = size == bytes.size() && !is_cut_off_;
  char* first = const_cast<char*>(bytes.data());  // A stream buffer only reads them.
  setg(first, first, first + size);
}

std::streampos SoundPart::seekoff(std::streamoff offset, std::ios::seekdir from,
                                  std::ios::openmode /*which*/) {
  const std::streamoff size = egptr() - eback();
  if (from != std::ios::beg) offset += from == std::ios::end ? size : gptr() - eback();
  if (offset < 0 || offset > size) return -1;
  setg(eback(), eback() + offset, egptr());
  return offset;
}

std::string_view Elements::bytes(uint32_t tag) const {
  return has(tag) ? bytes_of(set_.GetDataElement(gdcm::Tag(tag)).GetByteValue()) : "";
}

std::vector<std::string_view> Elements::fragments(uint32_t tag) const {
  std::vector<std::string_view> found;
  const gdcm::SequenceOfFragments* all =
      has(tag) ? set_.GetDataElement(gdcm::Tag(tag)).GetSequenceOfFragments() : nullptr;
  for (size_t i = 0; all && i < all->GetNumberOfFragments(); ++i)
    found.push_back(bytes_of(all->GetFragment(i).GetByteValue()));
  return found;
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

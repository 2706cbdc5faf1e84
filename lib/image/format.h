#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/files.h"
#include "image/volume.h"

namespace swav::image {

struct Extras;
struct Header;

// What a decoder is given. Each takes what applies to it.
struct Request {
  std::string_view bytes;
  const Decoding& decoding;
  Detail need;
  Palette palette = Palette::colours;
};

// A file format and its codec. One without decoders is only recognised, to name it in messages.
struct Format {
  std::string_view name;        // "JPEG"; only for showing
  std::string_view extensions;  // " jpg jpeg ": each between spaces, the usual one first
  bool (*matches)(std::string_view start) = nullptr;
  Header (*read_header)(std::string_view bytes) = nullptr;  // for decode_with_opencv()

  // The decoders leave the image as it is stored, and throw BrokenImage. This one gives 8-bit RGB.
  Extras (*decode)(const Request& in, Decoded& out) = nullptr;

  // Gives every band's values and returns the orientation, or nothing to fall back on RGB.
  std::optional<int> (*decode_raster)(const Request& in, Raster& out) = nullptr;

  bool (*may_be_deep)(std::string_view start) = nullptr;  // null if it never is
  bool is_container = false;  // Other formats have its signature too, so an extension outranks it.

  // Only where a file may hold a volume. Each slice is decoded into `out` for `use`.
  Volume (*describe)(const FilePart& file) = nullptr;
  void (*decode_slices)(std::string_view bytes, Raster& out, const UseSlice& use) = nullptr;

  bool is_readable() const { return decode || decode_raster; }
  bool is_array() const { return decode_raster && !decode; }  // with bands, and no colours

  std::string_view usual_extension() const {
    return extensions.substr(1, extensions.find(' ', 1) - 1);
  }
};

inline constexpr size_t signature_bytes = 512;

std::span<const Format* const> all_formats();

// The format that a file's first `signature_bytes` show, or null.
const Format* format_of_content(std::string_view start);

// The format that a file's extension suggests, in any letter case, or null. Never an array's: most
// arrays are not images.
const Format* format_of_name(std::string_view name);
bool has_array_name(std::string_view name);

// `.nii.gz` counts as one, and a number, such as the end of a DICOM UID, as none.
fs::path without_extension(fs::path name);

// Whether a name ends in one of `extensions`, which are written as in Format.
bool has_extension(std::string_view name, std::string_view extensions);

}  // namespace swav::image

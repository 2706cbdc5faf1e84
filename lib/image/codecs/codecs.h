#pragma once

#include <bit>

#include "image/format.h"

namespace swav::image {

// What a file holds beside the colours of its first picture.
struct Extras {
  int orientation = 1;         // EXIF's, from 1 for upright to 8
  std::vector<uint8_t> alpha;  // [height, width], or empty
  int noise = 0;               // levels by which a lossy format may blur one colour
  Omitted omitted;
  std::optional<ValueSpread> spread;  // of deep samples
};

// Each is defined in its codec's file, and listed in format.cpp. The first four avoid OpenCV, which
// lets libjpeg and libpng print, fills in damaged JPEGs, multiplies a TIFF by its alpha and
// misreads some of PNM's value ranges.
extern const Format jpeg_format, png_format, tiff_format, pnm_format, bmp_format, gif_format,
    webp_format, avif_format, npy_format, dicom_format, nifti_format, slice_format;

// The decoders of a format that has only decode_slices(), and of one that has decode_raster().
std::optional<int> decode_only_slice(const Request& in, Raster& out);
Extras decode_through_raster(const Request& in, Decoded& out);

// Throws BrokenImage for the damage that decoding a JPEG file finds, at any depth and with or
// without loss. A stream whose header libjpeg does not understand passes.
void require_whole_jpeg(std::string_view bytes);

// The decoder of a format that has only a header reader of its own.
Extras decode_with_opencv(const Request& in, Decoded& out);

// Applies the orientation and the alpha, and refuses what `decoding` does not allow to be lost.
void finish(const Extras& extras, const Decoding& decoding, Decoded& out);

// Converts `count` samples of one type in the machine's byte order, of which the first is number
// `first` of `from`. Steps are in samples.
struct SampleRun {
  const uint8_t* from;
  int64_t first;
  int64_t from_step;
  float* to;
  int64_t to_step;
  int64_t count;
};

enum class SampleKind { unsigned_integer, signed_integer, floating };

struct SampleType {
  SampleKind kind;
  int bits;

  std::string name() const;  // uint16
  void convert(const SampleRun& run) const;
};

// Turns off OpenCV's threads and log, since callers have their own.
void silence_opencv();

// Every decoder calls this before it allocates.
void check_size(int64_t width, int64_t height);

enum class Plane { colour, alpha };

// What OpenCV does not tell about a file, or tells only after allocating for it. A damaged header
// gives arbitrary values, never an error.
struct Header {
  int64_t width = 1;
  int64_t height = 1;
  int orientation = 1;
  int noise = 0;  // as in Extras
  bool may_have_alpha = false;
  bool ignores_zero_alpha = false;  // Alpha that is 0 everywhere then means opaque.
  bool has_more_frames = false;
  std::string_view clear_colour;  // the red, green and blue of a GIF's transparent pixels
  // If OpenCV refuses the file, this gives one plane as a file of its own.
  std::string (*extract_plane)(std::string_view bytes, Plane plane) = nullptr;
};

// Whether a file in the container of AVIF, HEIC and CR3 lists one of these in its first box.
bool has_brand(std::string_view start, std::initializer_list<std::string_view> brands);

// EXIF's orientation, or failing that XMP's, as in Pillow. Either block may be empty.
int orientation_of(std::string_view exif, std::string_view xmp);

// Whether a JPEG's multi-picture index lists a second picture that is not a preview.
bool lists_more_pictures(std::string_view index);

// These give 0 and nothing past the end.
uint64_t number_at(std::string_view bytes, uint64_t offset, int size,
                   std::endian order = std::endian::big);
std::string_view after(std::string_view bytes, uint64_t count);

// Bring deep samples to 8 bits as in docs/reference/inputs.md. `out` is as long as they are. What
// is declared to be no data, by its value or by an RGB pixel's 0 in `mask`, sets no scale. The
// floats are a plane for each of `scales`, if there are any, and are overwritten.
std::optional<ValueSpread> to_8_bits(std::span<const uint16_t> samples, const Decoding& decoding,
                                     uint8_t* out, std::span<const uint8_t> mask = {});
std::optional<ValueSpread> to_8_bits(std::span<float> planes, const Decoding& decoding,
                                     uint8_t* out, std::optional<float> no_data,
                                     std::span<const Scale> scales);

// The same at the scale that suits these samples alone.
void to_8_bits_alone(std::span<const uint16_t> samples, uint8_t* out,
                     std::span<const uint8_t> mask = {});

Omitted::Alpha apply_alpha(Image& image, const Extras& extras, Decoding::Alpha rule);

void make_upright(Image& image, int orientation);

}  // namespace swav::image

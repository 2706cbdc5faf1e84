#pragma once

#include <array>
#include <exception>
#include <memory>

#include <tiffio.h>

#include "image/codecs/codecs.h"

namespace swav::image {

// The first page of a TIFF file: its tags and samples, whatever they stand for. What
// cannot be read throws BrokenImage.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes);
  explicit TiffFile(FilePart part);
  TiffFile(FilePart part, const Window& window);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  void require(bool is_sound) const;

  template <typename T = uint16_t>
  T field(uint32_t tag, T missing = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &missing);
    return missing;
  }

  std::string_view text(uint32_t tag) const;                      // empty if it is missing
  std::string_view array(uint32_t tag, TIFFDataType type) const;  // its bytes; likewise
  std::span<const uint16_t> extra_samples() const;
  std::optional<float> no_data() const;
  std::array<const uint16_t*, 3> colour_maps() const;  // nulls without a palette
  int orientation() const;                             // from its tag, or else from its XMP

  // As GDAL declares them for the first `bands`. None if no band has one.
  std::vector<Scale> scales(int bands) const;

  SampleType sample_type(int format) const;

  // What the functions below read: all of the page, or a part of that.
  const Window& window() const { return window_; }

  // Whether a part of the window is not stored at all, which GDAL takes for no data.
  bool is_sparse() const;

  struct Destination {
    float* values;
    int64_t pixel_step;
    int64_t band_step;
  };

  // The bands [first, first + count), as [count, height, width].
  std::vector<float> read_bands(int first, int count, int sample_format) const;
  void read_bands(int first, int count, int sample_format, const Destination& out) const;

  // Red, green, blue and alpha of up to 8 bits in any colour model, by libtiff's own conversions.
  std::vector<uint32_t> read_rgba();

  struct Rest {
    bool has_pages = false;   // Overviews and thumbnails do not count.
    std::vector<float> mask;  // of the window, with 0 for what is missing; empty without one
  };

  // The first page cannot be read after this.
  Rest read_rest();

 private:
  static TiffFile& self(thandle_t handle) { return *static_cast<TiffFile*>(handle); }

  std::array<int64_t, 2> tile_size() const;  // A strip is a tile as wide as the image.
  void open(const char* mode);
  tmsize_t read(char* to, uint64_t count) noexcept;

  FilePart part_;
  std::exception_ptr fault_;  // of the file system, which cannot pass through libtiff
  Window window_;
  toff_t position_ = 0;
  std::array<char, 256> error_ = {"its layout is not supported"};
  std::vector<uint8_t> raw_tile_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

// The window as RGB.
Extras read_tiff_picture(TiffFile& tiff, const Decoding& decoding, Image& out);

std::optional<int> decode_tiff_raster(const Request& in, Raster& out);

}  // namespace swav::image

// One scale for all the 16-bit and float images of a set.

#include <algorithm>

#include "base/random.h"
#include "dataset/image_set.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int64_t most_sniffed = 1024;
constexpr int64_t most_measured = 256;
constexpr int64_t least_measured = 16;
constexpr int64_t enough_pixels = int64_t{1} << 26;

// A scene may be too large to decode, so a grid of windows stands for it.
std::vector<image::Window> windows_to_measure(const image::Window& whole) {
  constexpr int side = 512;
  constexpr int across = 4;
  if (int64_t{whole.width} * whole.height <= int64_t{across} * across * side * side) return {whole};
  const int width = std::min(side, whole.width);
  const int height = std::min(side, whole.height);
  std::vector<image::Window> windows;
  windows.reserve(size_t{across} * across);
  for (int i = 0; i < across * across; ++i) {
    windows.push_back({(whole.width - width) * (i % across) / (across - 1),
                       (whole.height - height) * (i / across) / (across - 1), width, height});
  }
  return windows;
}

struct Measurement {
  image::ValueSpread spread;
  int64_t images = 0;
  int64_t pixels = 0;

  bool is_enough() const {
    return images == most_measured || (images >= least_measured && pixels > enough_pixels);
  }

  void add(const image::FilePart& file, const image::Decoding& decoding) {
    if (!image::has_deep_samples(file)) return;
    ++images;
    image::Decoded decoded;
    const auto take = [&] {
      if (decoded.spread) spread.add(*decoded.spread);
      pixels += int64_t{decoded.image.width} * decoded.image.height;
    };
    if (const std::optional<image::Window> whole = image::tiff_extent(file)) {
      for (const image::Window& window : windows_to_measure(*whole)) {
        image::decode_tiff_window(file, window, decoding, decoded);
        take();
      }
    } else if (std::string bytes; std::cmp_less_equal(file.size, image::max_image_bytes)) {
      file.file.read(file.offset, file.size, bytes);
      image::decode(bytes, {}, decoded, decoding);
      take();
    }
  }
};

}  // namespace

void ImageSet::measure_value_range() {
  const Permutation order(size(), Random(0, Purpose::sampling));
  Measurement found;
  for (int64_t i = 0; i < std::min(size(), most_sniffed) && !found.is_enough(); ++i) {
    if (image::has_extension(name(order[i]), " jpg jpeg ")) continue;
    try {
      open_file(order[i],
                [&](const image::FilePart& file) { found.add(file, reading_->decoding); });
    } catch (const image::BrokenImage&) {
      continue;  // Whoever reads it names it.
    }
  }
  if (found.spread.least > found.spread.most) return;
  const auto [black, white] = found.spread.range();
  image::Reading measured = *reading_;
  measured.decoding.value_range = {black, white};
  reading_ = std::make_shared<image::Reading>(std::move(measured));
  notes_.push_back(fmt::format(
      "the 16-bit or float images are scaled from black at {0} to white at {1}; --value-range or "
      "data.value_range sets that scale for other images, as '[{0}, {1}]'",
      black, white));
}

}  // namespace swav::dataset

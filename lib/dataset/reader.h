#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "dataset/image_set.h"

namespace swav::dataset {

// An image in a format that can only be decoded whole, as one or the other.
struct Scene {
  image::Decoded picture;
  image::Raster raster;
};

struct Tiles {
  std::vector<Item> all;
  std::vector<image::Window> scenes;  // by entry

  // The scenes that were decoded last, for all threads.
  mutable std::mutex mutex;
  mutable std::deque<std::pair<int64_t, std::shared_ptr<const Scene>>> recent;
};

// Decodes a set's images as its reading says. It keeps its buffers, so a thread needs its own. Each
// result lasts until the next call, and each call may throw BrokenImage.
class ImageReader {
 public:
  explicit ImageReader(ImageSet images) : images_(std::move(images)) {}

  const image::Decoded& operator()(int64_t image, const image::Detail& need = {});

  // Every band, with NaN for what is missing.
  const image::Raster& raster(int64_t image);

  // The whole of an image that is no tile, at the least cost.
  image::Window extent(int64_t image);

  // Whether an image is nearly all one value or no data, or in RGB the bare glass of a slide.
  bool is_empty(int64_t image);

 private:
  const image::Decoding& decoding() const { return images_.reading().decoding; }
  std::shared_ptr<const Scene> scene_of(int64_t image, bool as_raster);

  ImageSet images_;
  std::string bytes_;
  image::Raster raster_;
  image::Decoded decoded_;
};

using ImageWork = std::function<void(int64_t image, ImageReader& reader)>;

// Calls `work` once for each image, on `threads` threads. `progress` is told how many are begun, on
// the calling one. An error ends the others' work too.
void for_each_image(const ImageSet& images, int threads, const ImageWork& work,
                    const Progress& progress = {});

// The same on the usual threads, passing over broken images. Whatever reads those later lists them.
void for_each_readable(const ImageSet& images, const ImageWork& work,
                       const Progress& progress = {});

// For the passes that open a set.
int usual_threads();

}  // namespace swav::dataset

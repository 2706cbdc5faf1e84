#pragma once

#include <cstdint>
#include <vector>

#include "dataset/reader.h"
#include "image/crops/renderer.h"
#include "loader/loader.h"

namespace swav::loader {

// What one thread needs to fill rows of a batch: read, decode once, and render every crop.
class Worker {
 public:
  Worker(const dataset::ImageSet& images, const LoaderSettings& settings, const Layout& layout,
         const std::optional<ObjectSampler>& objects);

  // Returns the image that the row now shows, and appends the broken ones it met to `broken`.
  int64_t fill(const Rows& rows, int64_t row, uint8_t* slot, std::vector<dataset::Broken>& broken);

 private:
  const image::Decoded& load(int64_t image);
  // With a `label`, the crops show an object of that class.
  void render(int64_t image, std::optional<int> label, const Rows& rows, int64_t row,
              uint8_t* slot);

  const dataset::ImageSet& images_;
  const LoaderSettings& settings_;
  const Layout& layout_;
  const std::optional<ObjectSampler>& objects_;
  image::Detail need_;
  dataset::ImageReader reader_;
  image::Renderer renderer_;
};

}  // namespace swav::loader

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/files.h"
#include "image/crops/crop.h"

namespace swav::dataset {

// What a task learns to predict for a set's images, by ImageSet::entry(). The loader's workers
// write them beside each training crop, so any thread may call these.
class Targets {
 public:
  fs::path source;          // the file or the folder that they were read from
  double object_crops = 0;  // the share of the training images that are drawn for an object

  virtual ~Targets() = default;

  // The size of one crop's targets.
  virtual int64_t bytes(int width, int height) const = 0;

  // The geometry is of `decoded.image`, which may have been reduced. Throws BrokenImage.
  virtual void write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
                     uint8_t* out) const = 0;

  // For a task with its own way to crop.
  virtual std::optional<image::Window> choose_window(int64_t /*entry*/,
                                                     const image::Decoded& /*decoded*/,
                                                     Random& /*random*/) const {
    return std::nullopt;
  }

  // The classes that have an object in the image, or in that tile of it. Throws BrokenImage.
  virtual std::vector<int> classes_in(int64_t /*entry*/,
                                      const std::optional<image::Tile>& /*tile*/) const {
    return {};
  }

  // A random point of an object of that class, in the pixels of `decoded.image`.
  virtual std::optional<std::array<double, 2>> point_on(int /*label*/, int64_t /*entry*/,
                                                        const image::Decoded& /*decoded*/,
                                                        Random& /*random*/) const {
    return std::nullopt;
  }

  // Shows what write() gave on the RGB crop.
  virtual void draw(const uint8_t* /*written*/, image::Image& /*crop*/) const {}

  // A hash of the targets. Moving their files does not change it.
  virtual uint64_t fingerprint() const = 0;
};

}  // namespace swav::dataset

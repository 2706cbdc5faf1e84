#pragma once

#include "dataset/annotations/masks/mask_code.h"
#include "dataset/image_set.h"

namespace swav::dataset {

class DrawnMasks;
struct MaskFiles;

struct Mask {
  int width;
  int height;
  std::vector<uint8_t> classes;  // image::no_class where it is ignored or unknown
};

struct MaskOptions {
  enum class Ids { automatic, plain, instances, cityscapes };

  std::optional<int64_t> ignore = 255;
  std::optional<fs::path> table;
  Ids ids = Ids::automatic;
  std::optional<MaskCode> code;  // in place of those
  double object_crops = 0;
};

// The `kept` images, with a note on the `faults` of others. Throws InputError if there are none.
ImageSet keep_masked(const ImageSet& images, const std::vector<int64_t>& kept,
                     const std::map<int64_t, std::string>& faults, std::vector<std::string>& notes);

// A crop gets a class for each of its pixels.
class Masks : public Targets {
 public:
  MaskCode code;
  std::vector<int64_t> class_pixels;
  std::vector<int64_t> areas;  // of the masks that are used, sorted

  static const Masks& of(const ImageSet& images) {
    return dynamic_cast<const Masks&>(*images.targets());
  }

  // Pairs the images with masks, in `source` or beside them, or else with outlines to draw masks
  // from, and reads them all. Images with no mask of their size are left out and listed in a note.
  // Throws InputError.
  static ImageSet open(const ImageSet& images, const std::optional<fs::path>& source,
                       const MaskOptions& options);

  // Whether the usual layouts have masks for them, or files that may hold outlines.
  static bool may_be_beside(const ImageSet& images);

  // The class with the most pixels. The others are objects.
  int commonest() const;

  // Of the whole image, or of that tile. Throws BrokenImage.
  Mask read(int64_t entry, const std::optional<image::Tile>& tile = {}) const;

  int64_t bytes(int width, int height) const override { return int64_t{width} * height; }
  void write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
             uint8_t* out) const override;
  std::vector<int> classes_in(int64_t entry, const std::optional<image::Tile>& tile) const override;
  std::optional<std::array<double, 2>> point_on(int label, int64_t entry,
                                                const image::Decoded& decoded,
                                                Random& random) const override;
  void draw(const uint8_t* written, image::Image& crop) const override;
  uint64_t fingerprint() const override;

 private:
  struct Runs;
  struct Store;

  // Each returns the images that have a mask.
  ImageSet read_files(const ImageSet& images, MaskFiles found, const MaskOptions& options,
                      std::vector<std::string>& notes);
  ImageSet take_drawn(DrawnMasks drawn, std::vector<std::string>& notes);

  std::shared_ptr<const Runs> runs_of(int64_t entry) const;

  std::shared_ptr<Store> store_;
  uint64_t digest_ = 0;  // of their pixels
};

}  // namespace swav::dataset

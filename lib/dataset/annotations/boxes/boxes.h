#pragma once

#include <array>

#include "dataset/annotations/boxes/outline.h"
#include "dataset/image_set.h"

namespace swav::dataset {

struct Box {
  double left;
  double top;
  double width;
  double height;
  int label = 0;     // counts from 0
  double area = -1;  // of its mask, if the file gives that
  bool is_crowd = false;
  bool is_difficult = false;
  std::shared_ptr<const Outline> outline;  // if its file has one, and that was asked for

  std::array<double, 4> corners() const { return {left, top, left + width, top + height}; }

  // The same with those two corners, in any order.
  Box spanning(std::array<double, 2> one, std::array<double, 2> other) const;
  Box clipped(double max_right, double max_bottom) const;
  double intersection(const Box& other) const;
  double iou(const Box& other) const;
};

// What a box file says of one image.
struct Annotation {
  enum class Unit { pixels, normalised };  // The latter run from 0 to 1.

  std::string file;  // a COCO file's name for the image, or the box file's own
  std::string id;    // COCO's, as JSON
  Unit unit = Unit::pixels;
  double width = 0;  // as stated; 0 if unknown
  double height = 0;
  std::vector<Box> boxes;
};

// Where the points of an annotation lie in the upright image at its full size.
struct Placement {
  int width = 0;  // of that image
  int height = 0;
  int orientation = 1;  // EXIF's, if the annotation is of the picture as it is stored
  double across = 1;    // the scales, if it is normalised or the image was resized
  double down = 1;

  // Throws BrokenImage if the size that the annotation states leaves that in doubt.
  static Placement of(const Annotation& own, const image::Decoded& decoded);

  std::array<double, 2> operator()(std::array<double, 2> point) const;
};

struct Category {
  std::string name;
  std::string id;  // as JSON
};

struct Annotations {
  std::vector<Category> categories;
  std::vector<Annotation> images;
  std::vector<std::string> notes;
};

// Throws InputError. box_formats.h has the other formats.
Annotations read_coco(const fs::path& file, bool keeps_outlines = false);

// A crop gets a fixed number of boxes, for previews. A detector encodes them itself.
class Boxes : public Targets {
 public:
  std::vector<Category> categories;
  std::shared_ptr<std::vector<Annotation>> annotations;  // by entry; a detector's copy shares them
  bool crops_as_ssd = false;

  static const Boxes& of(const ImageSet& images) {
    return dynamic_cast<const Boxes&>(*images.targets());
  }

  struct Options {
    std::vector<Category> known;  // if there are any, the labels follow these
    bool crops_as_ssd = false;
    double object_crops = 0;
    bool keeps_outlines = false;
  };

  // The images annotated in `source`, or else in files beside them. Throws NothingPairs if
  // there are none, or InputError.
  static ImageSet open(const ImageSet& images, std::optional<fs::path> source,
                       const Options& options);

  // In the pixels of the upright image or tile at its full size, within that, and with their areas.
  // Throws BrokenImage if the size that the annotation states leaves their place in doubt.
  std::vector<Box> in_image(int64_t entry, const image::Decoded& decoded) const;

  // All of them as fractions of the crop, whether or not they reach it.
  std::vector<Box> around_crop(int64_t entry, const image::Decoded& decoded,
                               const image::Geometry& geometry) const;

  // Those that are centred in the crop, clipped to it, as fractions of it. No crowds.
  std::vector<Box> in_crop(int64_t entry, const image::Decoded& decoded,
                           const image::Geometry& geometry) const;

  std::optional<image::Window> choose_window(int64_t entry, const image::Decoded& decoded,
                                             Random& random) const override;
  std::vector<int> classes_in(int64_t entry, const std::optional<image::Tile>& tile) const override;
  std::optional<std::array<double, 2>> point_on(int label, int64_t entry,
                                                const image::Decoded& decoded,
                                                Random& random) const override;
  int64_t bytes(int width, int height) const override;
  void write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
             uint8_t* out) const override;
  void draw(const uint8_t* written, image::Image& crop) const override;
  uint64_t fingerprint() const override;

 private:
  // From the corner of the image or of the tile, and not clipped to a tile.
  std::vector<Box> placed(int64_t entry, const image::Decoded& decoded) const;
};

// A COCO or CVAT file for all of the images, by the usual layouts.
std::optional<fs::path> find_box_list(const ImageSet& images);

// Whether those layouts have box files of any format for them.
bool has_boxes_beside(const ImageSet& images);

// For each image, its place in the list that `file` holds, or -1.
std::vector<int64_t> pair_with_listed(const ImageSet& images, const Annotations& list,
                                      const fs::path& file);

}  // namespace swav::dataset

#pragma once

#include <unordered_map>

#include "dataset/annotations/boxes/boxes.h"
#include "dataset/annotations/pairing.h"

// The readers of each format of box file. All throw InputError.
namespace swav::dataset {

constexpr size_t max_box_classes = 10'000;
constexpr uint64_t max_box_file_bytes = 16 << 20;  // of one image

// Numbers classes as their names turn up. Spellings with one class_key() are one class.
class ClassNames {
 public:
  int number_of(const std::string& name);
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, int> numbers_;
};

// Gives `all` those classes in sorted order, so that the order of the files does not matter.
void sort_categories(Annotations& all, const ClassNames& classes);

// A finite number, which may have a decimal comma.
std::optional<double> coordinate_of(std::string text);

// Of x, y, x, y and so on, of which there are at least two.
Box bounds_of(std::span<const double> points);

// The box with that outline, unless it is empty.
Box outlined(Box box, Outline outline);

// The bounds of those points, with their polygon as the outline.
Box polygon_box(std::span<const double> points, image::Coverage coverage);

void drop_outlines(Annotation& own);

// The bounds of a box that is rotated clockwise about its centre, or of its outline of one polygon.
Box rotated(Box box, double degrees);

// Lists of many images. For others, see read_coco().
Annotations read_cvat(const fs::path& file);
std::string coco_text(const Annotations& all);

// One image's files.
Annotation read_voc(const fs::path& file, ClassNames& classes);
Annotation read_labelme(const fs::path& file, ClassNames& classes);

// What a YAML file or a list of names says of the YOLO files below it.
struct YoloSet {
  fs::path file;  // empty if there is none
  std::vector<std::string> names;
  bool has_keypoints = false;

  static YoloSet in(const fs::path& folder);
};

// The labels are the file's own numbers.
Annotation read_yolo(const fs::path& file, bool has_keypoints = false);

// The files of single images below `folder`, the commonest format first.
std::vector<std::string> box_files_below(const fs::path& folder);

// Reads those. Fills `listed` with each image's index among the result's, or -1.
Annotations read_box_folders(const ImageSet& images, const std::vector<Place>& places,
                             bool keeps_outlines, std::vector<int64_t>& listed);

}  // namespace swav::dataset

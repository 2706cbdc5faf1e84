// A box and a class for each object: the choice of a detector, and what `init` measures for it.

#include <cmath>
#include <map>

#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/annotations/boxes/boxes.h"
#include "dataset/reader.h"
#include "tasks/detection/heads.h"
#include "tasks/windows.h"

namespace swav::tasks {
namespace {

constexpr int64_t images_surveyed = 200;  // with a box
constexpr double wanted_box_pixels = 20;
constexpr double roomy_box_pixels = 24;  // Such a box is found at any scale near that of training.
constexpr double least_box_pixels = 8;   // two cells of the anchor-free head's map
constexpr double rare_cover = 0.1;       // Boxes that cover less of the images than this are rare.
constexpr int largest_whole_side = 768;  // Beyond it, whole images are too slow to train on.

Builder read_detection(config::Section section, std::string_view head) {
  return head == "ssd" ? read_ssd(section) : read_anchor_free(section);
}

void recognise_detector(const weights::Weights& weights, model::Model& model) {
  (weights::keys::task.in(weights.metadata) == "ssd" ? recognise_ssd : recognise_anchor_free)(
      weights, model);
}

model::KeyValues ssd_keys(const config::Node& config) {
  if (config.word_at("method.head") != "ssd") return {};
  return {{"stages", "3"}, {"output_stride", "8"}, {"dilate", "false"}};
}

AnnotationSurvey survey_boxes(const config::Builder& /*config*/, const LabelledImages& data) {
  const dataset::ImageSet images =
      cut_for_training(dataset::Boxes::open(open_whole_images(data), data.annotations, {}), data);
  const dataset::Boxes& boxes = dataset::Boxes::of(images);
  std::vector<int64_t> with_objects;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (!boxes.classes_in(images.entry(image), images.tile(image)).empty())
      with_objects.push_back(image);
  }
  const int64_t boxed = std::ssize(with_objects);
  const int64_t tried = std::min(boxed, images_surveyed);
  AnnotationSurvey found{.images = images.size()};
  dataset::ImageReader reader(images);
  double cover = 0;
  std::map<int, std::vector<double>> lengths;  // by class
  for (const int64_t place : Random(0, Purpose::sampling).distinct(tried, boxed)) {
    try {
      const int64_t image = with_objects[place];
      const image::Decoded& source = reader(image, {64});
      for (const dataset::Box& box : boxes.in_image(images.entry(image), source)) {
        const double width = box.width / source.full_width;
        const double height = box.height / source.full_height;
        if (box.is_crowd || width * height == 0) continue;
        found.object_sides.push_back(std::sqrt(width * height));
        found.object_ratios.push_back(std::max(width / height, height / width));
        lengths[box.label].push_back(std::max<double>(box.width, box.height) /
                                     std::sqrt(1.0 * source.full_width * source.full_height));
        cover += width * height;
      }
    } catch (const image::BrokenImage&) {
      continue;  // The survey of the images has counted it.
    }
  }
  if (found.object_sides.empty())
    throw InputError("none of the {} has a usable box; check data.targets",
                     count_of(images.size(), "image"));
  found.are_objects_rare = cover / tried * boxed < rare_cover * images.size();
  std::ranges::sort(found.object_sides);
  std::ranges::sort(found.object_ratios);
  for (auto& [label, own] : lengths) {
    std::ranges::sort(own);
    found.long_boxes = std::max(found.long_boxes, AnnotationSurvey::quantile(own, 0.75));
  }
  return found;
}

// A box that is longer than the crops has to be joined from pieces, which is less exact.
bool needs_whole_images(const InitInputs& inputs, int side) {
  return inputs.may_see_whole && side <= largest_whole_side &&
         inputs.annotations.long_boxes * side > part_size(inputs, side);
}

// SSD takes an image whole, so it cannot afford the size that a few pixels of a large one need.
SideRange detected_sides(const InitInputs& inputs) {
  const double small = AnnotationSurvey::quantile(inputs.annotations.object_sides, small_boxes);
  const double most =
      std::min(std::clamp(wanted_box_pixels / small, 256.0, inputs.has_gpu ? 768.0 : 512.0),
               2 * inputs.side);
  if (inputs.head == "ssd") return {0, most};
  SideRange range{std::min(least_box_pixels / small, inputs.side), most};
  // Whole images give fewer steps than parts do in the same time.
  if (needs_whole_images(inputs, in_cells(most))) range.images *= 2;
  return range;
}

// The head draws no box that is longer than its crops, so they are as large as the view. But crops
// magnify, and small boxes lose more by being scored at less than that scale than long ones gain.
int whole_image_crop(const InitInputs& inputs, int side) {
  const double small = AnnotationSurvey::quantile(inputs.annotations.object_sides, small_boxes);
  return inputs.in_patches(small * side < roomy_box_pixels ? in_cells(0.85 * side) : side);
}

void propose_anchor_free(config::Builder& config, const InitInputs& inputs, int side) {
  if (needs_whole_images(inputs, side)) {
    const int crop = whole_image_crop(inputs, side);
    const int view = inputs.in_patches(side);
    propose_stretched_crops(config, crop, inputs.annotations.are_objects_rare ? 0.3 : 0.5, 4 / 3.0);
    config.set("method.view", std::vector{view, view}, "some boxes span most of an image");
  } else {
    propose_parts(config, inputs, side);
  }
  propose_object_crops(config, inputs, 0.75);
}

void propose_detection(config::Builder& config, const InitInputs& inputs, int side) {
  (inputs.head == "ssd" ? propose_ssd : propose_anchor_free)(config, inputs, side);
}

double detection_lr_factor(const InitInputs& inputs) { return inputs.head == "ssd" ? 1 : 2.5; }

Task detection_task() {
  return {.name = "detection",
          .heads = {"anchor_free", "ssd"},
          .is_dense = true,
          .read = read_detection,
          .recognise = recognise_detector,
          .implied_keys = ssd_keys,
          .survey = survey_boxes,
          .sides = detected_sides,
          .propose = propose_detection,
          .lr_factor = detection_lr_factor};
}

const Registry<Task> detection_entry(detection_task);

}  // namespace
}  // namespace swav::tasks

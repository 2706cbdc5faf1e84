#include "tasks/detection/joining.h"

#include <algorithm>
#include <mutex>

#include "base/random.h"
#include "dataset/reader.h"
#include "tasks/detection/suppression.h"

namespace swav::tasks {
namespace {

constexpr int64_t images_for_all_classes = 2000;
constexpr int64_t most_images_of_a_class = 200;

const weights::Key<weights::Numbers> crop_key(
    "part_size", "The width and height of a detector's crops, if it joins pieces of objects");
const weights::Key<weights::Numbers> labels_key("joined_classes",
                                                "The classes whose pieces it joins, from 0");

// Some for each class, however rare it is, and at most one tile of a file.
dataset::ImageSet sample_by_class(const dataset::ImageSet& images) {
  const dataset::Boxes& boxes = dataset::Boxes::of(images);
  const int64_t classes = std::ssize(boxes.categories);
  std::vector<int64_t> wanted(
      classes, std::clamp<int64_t>(images_for_all_classes / classes, 1, most_images_of_a_class));
  std::vector<int64_t> chosen;
  std::vector<bool> was_seen(boxes.annotations->size());  // by file
  const Permutation order(images.size(), Random(0, Purpose::sampling));
  for (int64_t i = 0; i < images.size(); ++i) {
    const int64_t entry = images.entry(order[i]);
    if (was_seen[entry]) continue;
    was_seen[entry] = true;
    const std::vector<int> own = boxes.classes_in(entry, std::nullopt);
    if (std::ranges::none_of(own, [&](int label) { return wanted[label] > 0; })) continue;
    for (const int label : own) --wanted[label];
    chosen.push_back(order[i]);
  }
  std::ranges::sort(chosen);
  return images.subset(chosen);
}

// The size and the orientation of the whole file, of which `part` may be a tile.
image::Decoded whole_of(const image::Decoded& part) {
  return {.full_width = part.tile ? part.tile->scene_width : part.full_width,
          .full_height = part.tile ? part.tile->scene_height : part.full_height,
          .orientation = part.orientation};
}

// What a perfect detector would find, as shares of the image.
std::vector<eval::Detection> perfect_detections(const std::vector<dataset::Box>& boxes,
                                                double width, double height) {
  std::vector<eval::Detection> found;
  for (const dataset::Box& box : boxes) {
    if (box.is_crowd) continue;
    found.push_back(
        {{box.left / width, box.top / height, box.width / width, box.height / height, box.label},
         1});
  }
  suppress_overlaps(found, found.size());
  return found;
}

}  // namespace

Joining::Joining(const dataset::ImageSet& images, const image::DenseView& view,
                 std::array<double, 2> crop)
    : crop_(crop) {
  const dataset::Boxes& boxes = dataset::Boxes::of(images);
  for (int label = 0; label < std::ssize(boxes.categories); ++label) labels_.insert(label);
  std::vector<int64_t> gains(labels_.size());  // by class: the objects mended, less those merged
  std::mutex mutex;
  const dataset::ImageSet tried = sample_by_class(images);
  dataset::for_each_readable(tried, [&](int64_t image, dataset::ImageReader& reader) {
    const image::Decoded whole = whole_of(reader(image, {64}));
    const Pieces pieces = pieces_in(view, whole.full_width, whole.full_height);
    const std::vector<eval::Detection> objects = perfect_detections(
        boxes.in_image(tried.entry(image), whole), whole.full_width, whole.full_height);
    std::vector<eval::Detection> left = objects;
    pieces.join(left);
    const std::scoped_lock lock(mutex);
    for (const eval::Detection& each : objects)
      gains[each.box.label] += pieces.takes_several(each.box) - 1;
    for (const eval::Detection& each : left) ++gains[each.box.label];
  });
  std::erase_if(labels_, [&](int label) { return gains[label] <= 0; });
}

Joining::Joining(const formats::Metadata& stored) {
  const weights::Numbers crop = crop_key.in(stored).value_or(weights::Numbers());
  if (crop.size() != 2) return;
  crop_ = {crop[0], crop[1]};
  for (const double label : labels_key.in(stored).value_or(weights::Numbers()))
    labels_.insert(static_cast<int>(std::lround(label)));
}

void Joining::store(formats::Metadata& metadata) const {
  if (labels_.empty()) return;
  crop_key.set(metadata, {crop_.begin(), crop_.end()});
  labels_key.set(metadata, {labels_.begin(), labels_.end()});
}

Pieces Joining::pieces_in(const image::DenseView& view, int width, int height) const {
  const auto [across, down] = view.zooms(width, height);
  return {{crop_[0] / across / width, crop_[1] / down / height}, labels_};
}

}  // namespace swav::tasks

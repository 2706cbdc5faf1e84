#include "loader/object_sampler.h"

#include <map>

#include "base/counter.h"
#include "dataset/reader.h"

namespace swav::loader {

ObjectSampler::ObjectSampler(const dataset::ImageSet& images)
    : share_(images.targets() ? images.targets()->object_crops : 0) {
  if (share_ == 0) return;
  std::vector<std::vector<int>> classes(images.size());
  dataset::for_each_readable(
      images,
      [&](int64_t image, dataset::ImageReader& /*reader*/) {
        classes[image] = images.targets()->classes_in(images.entry(image), images.tile(image));
      },
      Counter("finding the objects in", images.size()).listener());
  std::map<int, std::vector<int64_t>> by_class;
  for (int64_t image = 0; image < images.size(); ++image) {
    for (const int label : classes[image]) by_class[label].push_back(image);
  }
  images_by_class_.assign(by_class.begin(), by_class.end());
}

std::optional<ObjectSampler::Choice> ObjectSampler::operator()(Random random) const {
  if (images_by_class_.empty() || !random.chance(share_)) return std::nullopt;
  const auto& [label, images] = images_by_class_[random.below(std::ssize(images_by_class_))];
  return Choice{images[random.below(std::ssize(images))], label};
}

}  // namespace swav::loader

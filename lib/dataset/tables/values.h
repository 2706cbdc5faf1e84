#pragma once

#include <span>
#include <string>
#include <vector>

#include "dataset/image_set.h"

namespace swav::dataset {

// A number for each image and name, which is NaN where it is unknown. A crop gets them as floats.
class Values : public Targets {
 public:
  std::vector<std::string> names;
  std::vector<float> numbers;  // [entries, names]

  static const Values& of(const ImageSet& images) {
    return dynamic_cast<const Values&>(*images.targets());
  }

  std::span<const float> row(int64_t entry) const {
    return std::span(numbers).subspan(entry * names.size(), names.size());
  }

  int64_t bytes(int /*width*/, int /*height*/) const override {
    return std::ssize(names) * int64_t{sizeof(float)};
  }
  void write(int64_t entry, const image::Decoded& source, const image::Geometry& geometry,
             uint8_t* out) const override;
  uint64_t fingerprint() const override;
};

// These give a set with Values, and throw InputError. `columns` are a table's titles; by default
// all but the path's and those such as ids. Rows with no known value are left out.

ImageSet open_numbers(const fs::path& table, const std::vector<std::string>& columns);

// 1 and 0, from columns of those, one column of tags, or a split of VOC. With `known`, the values
// are for those classes.
ImageSet open_tags(const fs::path& table, const std::vector<std::string>& columns,
                   const std::vector<std::string>& known = {});

}  // namespace swav::dataset

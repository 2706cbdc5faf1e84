#pragma once

#include <string>
#include <vector>

#include "dataset/image_set.h"

namespace swav::dataset {

// What a new table says of each image of a set besides its path and group: its own table's other
// columns, which may be any task's targets, or else its class.
struct Columns {
  std::vector<std::string> titles;
  std::vector<std::vector<std::string>> rows;  // by ImageSet::entry()

  explicit Columns(const ImageSet& images);
};

}  // namespace swav::dataset

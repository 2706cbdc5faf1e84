#pragma once

#include "fit/fit.h"

// Which images an anomaly detector learns from.
namespace swav::commands {

struct GoodImages {
  dataset::ImageSet images;
  std::string name;  // of their class or their folder
};

// Of a set with classes, such as good parts beside their defects, only the normal ones.
GoodImages open_good_images(const FitRequest& request, image::Reading reading);

// At most `most` at random, and of a file that is cut into tiles all or none. Throws InputError if
// that leaves no second file.
dataset::ImageSet take_whole_files(const dataset::ImageSet& all, int64_t most);

// For each image, the first that shows the same object.
std::vector<int64_t> find_objects(const dataset::ImageSet& images);

}  // namespace swav::commands

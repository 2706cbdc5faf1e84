#pragma once

#include <string>
#include <vector>

#include "dataset/image_set.h"
#include "tests/image/pictures.h"
#include "tests/support/scratch.h"

namespace swav::test {

// Writes `count` different PNG files, 000.png and on, and returns their folder.
fs::path write_images(const Scratch& scratch, const std::string& folder, int count);

std::vector<std::string> names_of(const dataset::ImageSet& images);
std::vector<std::string> class_of_each(const dataset::ImageSet& images);
std::string notes_of(const dataset::ImageSet& images);

}  // namespace swav::test

#pragma once

#include <span>
#include <string>
#include <vector>

#include "dataset/image_set.h"

// Images and the files that hold their answers.
namespace swav::dataset {

// The files below `folder` with one of `extensions`, written as for image::has_extension(). Sorted.
std::vector<std::string> files_below(const fs::path& folder, std::string_view extensions);

struct Pairing {
  std::vector<int64_t> files;  // for each image, or -1
  std::vector<std::string> notes;
};

// By stem, in any letter case, and if that repeats, by its folder too. Either side may end in a
// suffix of its own, such as `_mask`. `noun` names a file. Throws InputError if none pairs.
Pairing pair_by_stem(const ImageSet& images, const fs::path& folder,
                     const std::vector<std::string>& files, std::string_view noun);

// Where the usual layouts keep the answers for these images. `names` are those of such folders.
std::vector<fs::path> places_beside(const ImageSet& images,
                                    std::span<const std::string_view> names);

}  // namespace swav::dataset

#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "dataset/image_set.h"

// Images and the files that hold their annotations.
namespace swav::dataset {

// The files below `folder` with one of `extensions`, written as for image::has_extension(). Sorted.
std::vector<std::string> files_below(const fs::path& folder, std::string_view extensions);

// A path without what exporters change in it: letter case, Unicode form, percent-encoding, the kind
// of slash, and words such as `images` or `labels` in its folders.
struct PathKey {
  std::string name;
  std::vector<std::string> folders;  // the innermost first

  PathKey(std::string_view path, bool keeps_extension);
};

std::vector<PathKey> path_keys(const ImageSet& images, bool keeps_extension);

// For each image its file, or -1. Those of one name are told apart by as many of their folders as
// that takes, and no file pairs with two images.
std::vector<int64_t> pair_paths(const std::vector<PathKey>& images,
                                const std::vector<PathKey>& files);

// A folder of annotation files, and the images that it is for.
struct Place {
  fs::path folder;
  std::vector<int64_t> images;
};

Place place_of_all(const ImageSet& images, fs::path folder);

// Where the usual layouts keep the annotations of each folder of images. `names` are those of such
// folders, among which "" stands for the images' own.
std::vector<Place> places_beside(const ImageSet& images, std::span<const std::string_view> names,
                                 const std::function<bool(const fs::path&)>& has_files);

// No annotation is for any of the images.
class NothingPairs : public InputError {
 public:
  using InputError::InputError;
};

struct Pairing {
  std::vector<fs::path> files;  // for each image; empty if it has none
  std::vector<fs::path> lone_files;
  std::vector<std::string> notes;
};

// By stem, of which either side may end in a suffix of its own, such as `_mask`. `list` gives a
// folder's files; of two that differ only in their extension, the first counts, unless it is one of
// the images. `noun` names a file. Throws NothingPairs, or InputError if an image has several.
Pairing pair_files(const ImageSet& images, const std::vector<Place>& places,
                   const std::function<std::vector<std::string>(const fs::path&)>& list,
                   std::string_view noun);

}  // namespace swav::dataset

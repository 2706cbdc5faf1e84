#pragma once

#include <cstdint>
#include <vector>

#include "dataset/subjects.h"

// Images that belong together, so that a score on one says nothing new once a model has seen
// another: copies of a file, the tiles of a scene, and rows with one value in a `group` column.
namespace swav::dataset {

// For each image of the sets, one after the other, the first image of its file or of a copy of
// that. A file is read only as far as is needed to tell it from the others.
std::vector<int64_t> find_same_files(const std::vector<ImageSet>& sets);

// `firsts` are like those. The result also has each declared group, patient and study together.
std::vector<int64_t> with_declared_groups(const std::vector<ImageSet>& sets,
                                          std::span<const Subjects> subjects,
                                          std::vector<int64_t> firsts);

// A hash of each image's whole file, or 0 if it cannot be read.
std::vector<uint64_t> file_digests(const ImageSet& images);

}  // namespace swav::dataset

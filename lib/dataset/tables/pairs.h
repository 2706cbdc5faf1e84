#pragma once

#include <cstdint>
#include <vector>

#include "dataset/image_set.h"

namespace swav::dataset {

struct Pair {
  int64_t first;  // an image of the list
  int64_t second;
  bool is_same;
};

struct PairList {
  ImageSet images;  // each once
  std::vector<Pair> pairs;
};

// Reads a table of `path,path,same`, where `same` is 1 or 0. Throws InputError. The images' notes
// say what was left out.
PairList read_pairs(const fs::path& file);

}  // namespace swav::dataset

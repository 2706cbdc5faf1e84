#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace swav::dataset {

// For each name, the mean vector of its words, from lines of a word and its numbers. It reads only
// as far as it must. Throws InputError, naming the classes that have no vector.
std::vector<std::vector<float>> read_word_vectors(const fs::path& file,
                                                  const std::vector<std::string>& names);

}  // namespace swav::dataset

#pragma once

#include <string>
#include <vector>

#include "dataset/listing.h"

namespace swav::dataset {

// Splits the cells of a column of tags. A cell has them between separators, or as a list in the
// notation of JSON or Python, which Label Studio wraps in an object.
class TagSplitter {
 public:
  // Throws InputError if spaces may part tags or words.
  explicit TagSplitter(const NameList& cells);

  std::vector<std::string> operator()(const std::string& cell) const;

 private:
  bool parts_at_spaces_ = true;  // only if nothing else parts any
};

}  // namespace swav::dataset

#pragma once

#include <set>

#include "dataset/annotations/masks/mask_files.h"
#include "dataset/annotations/masks/masks.h"

namespace swav::dataset {

// A mask as its file has it.
struct StoredMask {
  image::Raster raster;

  // Throws BrokenImage.
  StoredMask(const ImageSet& files, int64_t file);

  // Alpha is ignored.
  MaskValue at(int64_t pixel) const;

  // That of a palette's index, or else the value itself.
  MaskValue colour_of(MaskValue value) const;

  // Calls `use` for each stretch of pixels with one value, with its first pixel and its length.
  void for_each_run(const std::function<void(MaskValue, int64_t, int64_t)>& use) const;
};

// What a pass over all of a set's masks finds.
struct MaskStats {
  const MaskFiles& masks;
  ValueCounts values;                                 // with a palette's indices
  ValueCounts colours;                                // with its colours
  std::set<std::pair<MaskValue, MaskValue>> palette;  // each index in use, with each of its colours
  bool has_true_colours = false;                      // without a palette
  std::set<MaskValue> no_data;                        // as the files declare
  int64_t masks_of_one_and_white = 0;                 // that have both 1 and 255
  std::multiset<int64_t> counts_from_one;             // N, of each mask whose values are 1 to N
  int64_t masks_with_gaps = 0;                        // whose values over 0 are any others
  std::vector<int64_t> areas;                         // by image; 0 for an unusable mask
  std::map<int64_t, std::string> faults;
  uint64_t hash_of_values = 0;
  uint64_t hash_of_colours = 0;

  MaskStats(const ImageSet& images, const MaskFiles& files);

  // Whether an index means different things in different files.
  bool needs_colours() const;
};

// Decides once what the values of a whole set of masks stand for. With `options.code`, that is the
// model's, in whichever way these masks spell it. Throws InputError where they are ambiguous.
MaskCode choose_code(const MaskOptions& options, const MaskStats& stats,
                     std::vector<std::string>& notes);

// The pixels of each class. Stray values are noted, and whole regions of an unknown one refused.
std::vector<int64_t> count_classes(const MaskCode& code, const MaskStats& stats,
                                   std::vector<std::string>& notes);

}  // namespace swav::dataset

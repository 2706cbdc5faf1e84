#pragma once

#include "eval/extractor.h"

namespace swav::commands {

// Two sets of one length, which are the same unless a table names tiles or images in shards.
struct LabelledSet {
  dataset::ImageSet images;
  dataset::ImageSet labels;  // only for its classes, labels and groups

  LabelledSet subset(std::span<const int64_t> rows) const {
    return {images.subset(rows), labels.subset(rows)};
  }
};

// Class folders, or the rows of a table that have a label. Tiles and images in shards have no files
// of their own, so a table's names for them are looked up `among` the set that they are from. All
// ranks call it.
LabelledSet open_labelled_set(const fs::path& source, const eval::Extractor& extractor,
                              const std::optional<dataset::ImageSet>& among);

// The images of `all` that are neither among `labelled` nor copies of their files, in order.
std::vector<int64_t> not_yet_labelled(const dataset::ImageSet& all,
                                      const dataset::ImageSet& labelled);

// The images of `all` that have a `?` for their label in `table`, in order.
std::vector<int64_t> undecided_in(const dataset::ImageSet& all, const dataset::ImageSet& table);

}  // namespace swav::commands

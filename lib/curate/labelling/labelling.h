#pragma once

#include "curate/analysis.h"
#include "dataset/listing.h"
#include "embed/labelled_set.h"

namespace swav::commands {

// An image to label, or an earlier label to check.
struct Question {
  int64_t image;
  std::optional<std::string> suggestion;
};

struct LabellingRound {
  EmbeddedSet set;
  std::vector<Question> selected;  // among `set`
  std::optional<LabelledSet> earlier;
  std::vector<Question> doubtful;    // among those
  std::vector<int64_t> skipped;      // among `set`, in earlier rounds
  std::vector<std::string> classes;  // of the earlier labels, or else of the suggestions

  // Whether its tables need a `group` column.
  bool has_groups() const {
    return !set.images.listing().groups.numbers().empty() ||
           (earlier && !earlier->labels.listing().groups.numbers().empty());
  }
};

// One file that works from disk. The table that it downloads has the earlier labels too. `folder`
// tells its stored work from that of another page of the same images.
std::string labelling_page(const LabellingRound& round, const fs::path& folder);

}  // namespace swav::commands

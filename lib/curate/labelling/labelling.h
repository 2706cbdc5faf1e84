#pragma once

#include "curate/analysis.h"
#include "embed/labelled_set.h"

namespace swav::commands {

// An image to label, or an earlier label to check.
struct Question {
  int64_t image;
  std::optional<std::string> suggestion;
};

struct Labelling {
  EmbeddedSet set;
  std::vector<Question> selected;  // among `set`
  std::optional<LabelledSet> earlier;
  std::vector<Question> doubtful;    // among those
  std::vector<std::string> classes;  // of the earlier labels, or else of the suggestions
};

// One file that works from disk. The table that it downloads has the earlier labels too. `folder`
// tells its stored work from that of another page of the same images.
std::string labelling_page(const Labelling& labelling, const fs::path& folder);

}  // namespace swav::commands

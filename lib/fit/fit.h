#pragma once

#include <string>

#include "eval/extractor.h"

namespace swav::commands {

// Writes the backbone with a linear classifier for the classes of `labelled`. All ranks call it,
// and rank 0 gets what to expect of the classifier, as a table or as JSON.
std::string fit(const eval::Extractor& extractor, const fs::path& labelled, const fs::path& file,
                bool json);

}  // namespace swav::commands

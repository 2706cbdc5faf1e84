#pragma once

#include <string>

#include "eval/extractor.h"

namespace swav::commands {

struct FitRequest {
  fs::path labelled;
  fs::path file;
  bool json = false;
};

// Writes the backbone with a linear classifier for the classes of `labelled`. All ranks call it,
// and rank 0 gets its cross-validated accuracy, as a table or as JSON.
std::string fit(const FitRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands

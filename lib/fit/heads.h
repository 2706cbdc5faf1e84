#pragma once

#include "fit/fit.h"

// The heads that `fit` makes.
namespace swav::commands {

struct FittedHead {
  formats::Tensors tensors;
  formats::Metadata metadata;
  image::View view;
  std::vector<dataset::ImageSet> images;  // that it has learned from
  std::string summary;                    // for the message that it was written
  std::string result;                     // as fit() returns it
};

// All ranks call these, and rank 0 gets the head.
FittedHead fit_classes(const FitRequest& request, const eval::Extractor& extractor);
FittedHead fit_anomalies(const FitRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands

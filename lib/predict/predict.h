#pragma once

#include "eval/extractor.h"

namespace swav::commands {

struct PredictRequest {
  fs::path images;
  fs::path folder;
  std::optional<fs::path> targets;  // a COCO file, for its images' ids
};

// Writes predictions.csv, predictions.html and what a dense head makes into the folder. All ranks
// call it.
void predict(const PredictRequest& request, const eval::Extractor& extractor);

// A part of a page with what the head says of each image, for one process.
std::string show_predictions(const eval::Extractor& extractor, const dataset::ImageSet& images);

}  // namespace swav::commands

#pragma once

#include "eval/dense.h"
#include "eval/extractor.h"

namespace swav::commands {

struct PredictRequest {
  fs::path images;
  fs::path folder;
  std::optional<fs::path> targets;  // the ground truth, or a COCO file for its images' ids
  std::string normal_class;
  bool shows_evidence = false;
};

// Writes predictions.csv, predictions.html and what a dense head makes into the folder. All ranks
// call it.
void predict(const PredictRequest& request, const eval::Extractor& extractor);

// For each image, where a dense head writes and what it calls the image.
std::vector<eval::OutputPaths> plan_output_paths(const PredictRequest& request,
                                                 const dataset::ImageSet& images,
                                                 const eval::DenseHead& head);

// A part of a page with the head's prediction for each image, for one process.
std::string show_predictions(const eval::Extractor& extractor, const dataset::ImageSet& images);

}  // namespace swav::commands

#pragma once

#include "eval/dense.h"
#include "predict/predict.h"

namespace swav::commands {

// For each image, where a dense head writes and what it calls the image.
std::vector<eval::OutputPaths> plan_output_paths(const PredictRequest& request,
                                                 const dataset::ImageSet& images,
                                                 const eval::DenseHead& head);

}  // namespace swav::commands

#pragma once

#include "methods/tasks/task.h"
#include "tools/predict.h"

namespace swav::tools {

// For each image, where a dense head writes and what it calls the image.
std::vector<methods::Outlet> plan_outlets(const PredictRequest& request,
                                          const dataset::ImageSet& images,
                                          const methods::DenseHead& head);

}  // namespace swav::tools

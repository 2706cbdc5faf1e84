#pragma once

#include "methods/tasks/task.h"
#include "tools/predict.h"

namespace swav::tools {

// For each image, where a dense head writes and what it calls the image. Throws InputError if that
// would replace files that are no predictions.
std::vector<methods::Outlet> plan_outlets(const PredictRequest& request,
                                          const dataset::ImageSet& images, bool needs_ids);

}  // namespace swav::tools

#pragma once

#include "eval/dense.h"
#include "tasks/detection/network.h"

// The head that predicts, draws and scores boxes.
namespace swav::tasks {

const eval::DenseHead& attach_detector(model::Model& model,
                                       std::shared_ptr<const SsdNetwork> network,
                                       const std::vector<dataset::Category>& categories);

void recognise_detector(const weights::Weights& weights, model::Model& model);

}  // namespace swav::tasks

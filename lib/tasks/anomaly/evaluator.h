#pragma once

#include "eval/dense.h"
#include "tasks/anomaly/truth.h"

namespace swav::tasks {

// Of an image that has been through an anomaly detector, rounded as predictions.csv has it.
double anomaly_score(const eval::DenseImage& image);

// `auroc`, any `pixel_auroc`, and at the threshold `false_alarm_rate`, `recall` and each class's.
std::unique_ptr<eval::Evaluator> anomaly_evaluator(const eval::DenseHead& head, AnomalyTruth truth);

}  // namespace swav::tasks

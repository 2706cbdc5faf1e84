#pragma once

#include <optional>

#include "report/verdict.h"

namespace swav::report {

// What validation says of the weights of step `kept`, or else of the last that were scored: how
// they stand to the best trivial predictor, and whether they find every class. Nothing without a
// score.
std::optional<Verdict> judge_validation(const History& history, std::optional<int64_t> kept);

// The difference in points between two scores on so many images that could be noise, at 95%.
double noise_between(double score, double other, double images);

}  // namespace swav::report

#pragma once

#include <span>

namespace swav::eval {

// How many of each kind have a score.
struct ScoreCount {
  double score = 0;
  double negatives = 0;
  double positives = 0;
};

// The area under the ROC curve, from 0 to 1: the chance that a positive scores above a negative,
// with half of the ties. It sorts `counts`. NaN without both kinds.
double auroc(std::span<ScoreCount> counts);

}  // namespace swav::eval

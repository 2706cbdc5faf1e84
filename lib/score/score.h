#pragma once

#include <string>

#include "base/json.h"
#include "eval/evaluator.h"

namespace swav::commands {

// What `eval` is asked for. An empty path is one that was not given.
struct ScoreRequest {
  fs::path train;
  fs::path test;
  std::optional<fs::path> targets;  // of `test`
  fs::path pairs;
  double false_accept_rate = eval::usual_false_accept_rate;
  eval::KnnRule rule;
  std::string normal_class;
  bool json = false;
  std::optional<dataset::ImageSet> calibration;  // An int8 head is not scored on these either.
  bool uses_cache = true;
};

// Scores the backbone, and any classifier. Every rank gets the table, or the line of JSON.
std::string score(const ScoreRequest& request, const eval::Extractor& extractor);

// The fields of that JSON.
Json score_fields(const ScoreRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands

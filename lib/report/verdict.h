#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "outputs/html.h"

namespace swav::report {

using html::Point;

// What metrics.jsonl says.
struct History {
  struct Warning {
    int64_t step;
    std::string name;
    std::string message;
  };

  std::map<std::string, std::vector<Point>, std::less<>> curves;  // by field; none is empty
  std::vector<Warning> warnings;                                  // the first of each name

  // Lines that are torn, as the last of a running job's may be, are left out.
  static History parse(const std::string& lines);

  std::optional<double> first(std::string_view field) const;
  std::optional<double> last(std::string_view field) const;
  std::optional<double> at(std::string_view field, double step) const;
  int64_t steps() const;  // at the last training line

  // `wanted` if the field has a value there, or else the step of its last. It must have one.
  double step_scored(std::string_view field, std::optional<int64_t> wanted) const;
};

// How a run is doing, in plain words.
struct Verdict {
  enum class Mood { good, unsure, bad };

  Mood mood;
  std::string headline;
  std::vector<std::string> reasons;
};

// A run that builds on pretrained weights or a teacher can do harm while its loss falls. `kept`
// is the step of the checkpoint that commands load from the run folder.
Verdict judge(const History& history, bool has_baseline = false, std::optional<int64_t> kept = {});

// What validation says of the weights of step `kept`, or else of the last that were scored: how
// they compare with the best trivial predictor, and whether they find every class. Nothing without
// a score.
std::optional<Verdict> judge_validation(const History& history, std::optional<int64_t> kept);

// The difference in points between two scores on so many images that could be noise, at 95%.
double noise_between(double score, double other, double images);

}  // namespace swav::report

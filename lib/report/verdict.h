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
// is the step of the checkpoint that the run folder stands for.
Verdict judge(const History& history, bool has_rival = false, std::optional<int64_t> kept = {});

}  // namespace swav::report

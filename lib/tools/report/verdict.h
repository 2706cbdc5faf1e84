#pragma once

#include <string>
#include <vector>

#include "tools/report/history.h"

namespace swav::report {

// How a run is doing, in plain words.
struct Verdict {
  enum class Mood { good, unsure, bad };

  Mood mood;
  std::string headline;
  std::vector<std::string> reasons;
};

Verdict judge(const History& history);

}  // namespace swav::report

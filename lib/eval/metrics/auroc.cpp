#include "eval/metrics/auroc.h"

#include <algorithm>

namespace swav::eval {

double auroc(std::span<ScoreCount> counts) {
  std::ranges::sort(counts, {}, &ScoreCount::score);
  ScoreCount below;
  double wins = 0;
  for (auto next = counts.begin(); next != counts.end();) {
    ScoreCount tied = *next++;
    for (; next != counts.end() && next->score == tied.score; ++next) {
      tied.negatives += next->negatives;
      tied.positives += next->positives;
    }
    wins += tied.positives * (below.negatives + tied.negatives / 2);
    below.negatives += tied.negatives;
    below.positives += tied.positives;
  }
  return wins / (below.negatives * below.positives);
}

}  // namespace swav::eval

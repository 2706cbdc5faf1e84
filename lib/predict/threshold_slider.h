#pragma once

#include <array>

#include "eval/dense.h"

namespace swav::commands {

// A part of a page that tells what a detector finds at each threshold: with ground truth its misses
// and false alarms, and otherwise how much it reports.
class ThresholdSlider {
 public:
  // What the page must run for the slider to move.
  static const std::string_view script;

  ThresholdSlider(eval::ScoreScale scale, bool has_truth)
      : scale_(std::move(scale)), has_truth_(has_truth) {}

  void add(const eval::Findings& findings);

  std::string html() const;

 private:
  static constexpr int steps = 200;
  using Counts = std::array<int64_t, steps + 1>;  // of the scores over each threshold

  double threshold(int step) const { return scale_.most * step / steps; }
  std::string sentence(int step) const;

  eval::ScoreScale scale_;
  bool has_truth_;
  Counts right_{};
  Counts wrong_{};
  int64_t true_count_ = 0;
};

}  // namespace swav::commands

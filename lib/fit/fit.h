#pragma once

#include <string>

#include "eval/extractor.h"

namespace swav::commands {

struct FitRequest {
  enum class Pooling { automatic, mean, patches };

  fs::path images;
  fs::path file;
  bool json = false;
  Pooling pooling = Pooling::automatic;
  bool is_for_anomalies = false;
  double false_alarm_rate = 0.05;
  std::string normal_class;
  std::optional<fs::path> unlabelled;
};

// Writes the backbone with a classifier for the classes of the images, or with an anomaly detector
// for which they are good. All ranks call it, and rank 0 gets what to expect of it on new images,
// as text or as JSON.
std::string fit(const FitRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands

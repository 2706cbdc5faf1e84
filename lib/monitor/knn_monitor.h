#pragma once

#include <filesystem>
#include <optional>

#include "config/section.h"
#include "dataset/image_set.h"
#include "eval/features.h"
#include "eval/knn.h"

namespace swav::monitor {

// The config section `monitor.knn`.
struct KnnOptions {
  std::optional<std::filesystem::path> train;
  std::optional<std::filesystem::path> test;
  config::Duration every = config::epochs(5);
  eval::KnnRule rule;

  void read(config::Section section);
};

// Scores the backbone on a labelled set while it trains.
class KnnMonitor {
 public:
  // Throws InputError if a set has no labels, or the classes differ.
  explicit KnnMonitor(const KnnOptions& options);

  eval::Accuracy score(const eval::Extractor& extractor);

  double chance() const { return 100.0 / train_.classes().size(); }  // percent
  const dataset::ImageSet& train() const { return train_; }
  const dataset::ImageSet& test() const { return test_; }

 private:
  eval::Labelled embed(const dataset::ImageSet& images, const eval::Extractor& extractor) const;

  dataset::ImageSet train_;
  dataset::ImageSet test_;
  eval::KnnRule rule_;
  bool has_scored_ = false;
};

}  // namespace swav::monitor

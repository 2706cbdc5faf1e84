#pragma once

#include <map>

#include "outputs/gallery.h"
#include "predict/threshold_slider.h"

namespace swav::commands {

// What the colours of a head's overlays mean. Empty if it draws none.
std::string legend_of(const eval::TaskHead& head);

// predictions.html. It keeps the images that most need a look, so its size is bounded.
class PredictionPage {
 public:
  PredictionPage(const eval::TaskHead& head, bool has_truth);

  // `paths` are null unless the head is dense.
  void add(int64_t image, const eval::Prediction& prediction, const eval::OutputPaths* paths,
           bool has_truth);

  int64_t count() const { return count_; }

  std::string html(const fs::path& source, const fs::path& weights,
                   const dataset::ImageSet& images) const;

 private:
  const eval::TaskHead& head_;
  bool has_truth_;
  std::optional<ThresholdSlider> slider_;
  // Those with ground truth come first, since only their mistakes are known.
  std::multimap<std::pair<bool, double>, html::Tile> shown_;
  int64_t count_ = 0;
};

}  // namespace swav::commands

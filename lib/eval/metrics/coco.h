#pragma once

#include <array>
#include <span>
#include <vector>

#include "dataset/annotations/boxes/boxes.h"

namespace swav::eval {

struct Detection {
  dataset::Box box;
  double score;
};

// COCO's metrics for boxes, as pycocotools computes them. VOC's difficult objects are ignored.
class CocoScores {
 public:
  static constexpr std::array names = {"map",        "map50",     "map75",     "map_small",
                                       "map_medium", "map_large", "ar1",       "ar10",
                                       "ar100",      "ar_small",  "ar_medium", "ar_large"};

  struct Metrics {
    std::array<double, 12> all;   // from 0 to 1, or -1 if there is no such object
    std::vector<double> classes;  // each one's AP, likewise
  };

  explicit CocoScores(int classes) : objects_(classes) {}

  // Of equal scores, that in the image with the lower `order` comes first.
  void add(int64_t order, std::span<const dataset::Box> truth, std::vector<Detection> found);

  // For joining the images of several ranks.
  std::string bytes() const;
  void add_bytes(std::string_view bytes);

  Metrics metrics();

 private:
  static constexpr int ranges = 4;

  // A detection, with a bit for each threshold.
  struct Outcome {
    double score;
    int64_t order;
    int32_t label;
    int32_t place;  // among its class's in the image
    std::array<uint16_t, ranges> is_matched;
    std::array<uint16_t, ranges> is_ignored;
  };

  void match(int64_t order, std::span<const dataset::Box> truth, std::span<const Detection> found);
  static std::array<double, 4> score(std::span<const Outcome> outcomes, int64_t objects, int range,
                                     int threshold);

  std::vector<std::array<int64_t, ranges>> objects_;  // that count, of each class
  std::vector<Outcome> outcomes_;
};

}  // namespace swav::eval

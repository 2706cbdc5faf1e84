#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"

namespace swav::eval {

// One image's true class, and the class that a model gave it.
struct Outcome {
  int64_t image;
  int64_t truth;
  int64_t guess;  // -1 if the model's outputs were not finite
};

// How a classifier did, class by class. Scores are in percent.
class Confusion {
 public:
  // With more, tables and matrices of the classes are left out.
  static constexpr int64_t most_classes_shown = 100;

  struct Class {
    std::string name;
    int64_t images = 0;     // that are of it
    int64_t predicted = 0;  // to be of it
    int64_t right = 0;
    std::map<int64_t, std::vector<int64_t>> mistaken_for;  // its images, by the class they got

    std::optional<double> recall() const;
    std::optional<double> precision() const;
  };

  Confusion(const std::vector<std::string>& names, std::span<const Outcome> outcomes);

  const std::vector<Class>& classes() const { return classes_; }
  int64_t images() const { return images_; }
  int64_t count(int64_t truth, int64_t guess) const;

  double top1() const;
  double balanced_accuracy() const;  // the mean recall of the classes that have images
  double majority_top1() const;      // of always naming the commonest class

  // `balanced_accuracy`, `majority_top1`, `per_class` and `confusion`.
  Json json() const;

  // The same for a reader.
  std::string table() const;

 private:
  std::vector<Class> classes_;
  int64_t images_;
};

}  // namespace swav::eval

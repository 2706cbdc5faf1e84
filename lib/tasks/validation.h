#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "eval/features.h"
#include "tasks/head.h"

namespace swav::tasks {

using Figures = std::vector<std::pair<std::string, double>>;

// Held-out images, and the metrics that a head gets on them.
class Validation {
 public:
  virtual ~Validation() = default;

  // Each readable image counts once, and every rank gets the result, which has a NaN if the model
  // gives one. Broken images are named the first time. Throws Interrupted on a stop signal.
  virtual Figures score(const Head& head, const eval::Extractor& extractor) = 0;

  virtual const dataset::ImageSet& images() const = 0;

  // A hash of the images and the right answers.
  virtual uint64_t fingerprint() const = 0;

  // What the user should know of the set, as sentences.
  virtual std::vector<std::string> notes() const = 0;
};

// `loss` (plain cross-entropy), `top1` and `top5` (percent) and `images`, for a set whose labels
// follow the head's classes.
std::unique_ptr<Validation> validate_classes(dataset::ImageSet images);

constexpr double usual_false_accept_rate = 0.001;

// `pair_accuracy`, `pair_accuracy_std` and `pair_tar`, in percent, for a list of pairs.
std::unique_ptr<Validation> validate_pairs(const fs::path& list, double false_accept_rate);

}  // namespace swav::tasks

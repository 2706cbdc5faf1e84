#pragma once

#include <span>

#include "eval/metrics/confusion.h"

namespace swav::commands {

// What a classifier got for the images that were held out of it.
class CrossValidation {
 public:
  // A guess is -1 for an image that never was. It warns of classes that cannot be checked.
  CrossValidation(const std::vector<std::string>& names, std::span<const int64_t> labels,
                  std::span<const int64_t> guesses, std::span<const int64_t> groups);

  std::string table() const;
  Json json() const;

 private:
  std::array<double, 2> interval() const;

  eval::Confusion confusion_;
  std::vector<eval::Confusion::Class>
      weakest_;  // the classes that were held out, the weakest first
  int64_t images_;
  int64_t groups_ = 0;  // among those held out
};

}  // namespace swav::commands

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// Choosing among classifiers by what each guessed for the images that were held out of it.
namespace swav::commands {

using Guesses = std::vector<int64_t>;  // -1 for an image that never was

struct HeldOut {
  std::vector<int64_t> labels;
  std::vector<int64_t> groups;
  std::vector<int> folds;
  bool prefers_first = true;         // unless another is clearly better
  bool ends_with_spreading = false;  // The last has learned from unlabelled images too.
  // The last before that is this one again, having learned from turned and mirrored copies too.
  std::optional<size_t> turned_from;

  // The mean of the classes' recalls, from 0 to 1; NaN if no image was held out.
  double balanced_accuracy(const Guesses& guesses) const;

  // The one with the best balanced accuracy. To be clearly better is to lead by half a standard
  // error, for which a group counts once. Turned copies are kept unless the same classifier is
  // clearly better without them, as it is when a direction defines a class. That is settled before
  // the comparison with the first. Spreading wins unless it trails, but where it is poor, the
  // classes are no clusters, and it must lead by one standard error and lose no top-1 accuracy.
  size_t choose(const std::vector<Guesses>& candidates) const;

  // In each fold, those of the candidate that the other folds choose. A winner's own would flatter
  // it, since it won on them.
  Guesses nested_guesses(const std::vector<Guesses>& candidates) const;
};

}  // namespace swav::commands

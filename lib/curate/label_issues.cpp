// Confident learning (Northcutt et al., 2021): a label is doubted if a classifier that has not seen
// it is as sure of another class as it usually is of that class's own images.

#include <algorithm>

#include "curate/analysis.h"
#include "device/feed.h"

namespace swav::commands {
namespace {

constexpr double least_probability = 0.5;

}  // namespace

LabelCheck check_labels(const KnownLabels& known) {
  const at::Tensor labels = known.examples.labels.cpu();
  const auto* given = labels.const_data_ptr<int64_t>();
  const std::vector<int> folds = eval::deal_folds(labels, known.classes, known.groups);
  std::vector<double> confidences(known.classes);  // summed over each class's own images
  std::vector<int64_t> counts(known.classes);
  std::vector<LabelIssue> issues;
  for (int fold = 0; fold <= std::ranges::max(folds); ++fold) {
    std::vector<int64_t> kept;
    std::vector<int64_t> held_out;
    for (int64_t row = 0; row < std::ssize(folds); ++row)
      (folds[row] == fold ? held_out : kept).push_back(row);
    const eval::FittedClassifier classifier = eval::fit_with_penalty(
        known.examples.subset(kept), known.classes, known.classifier.penalty);
    known.examples.features.subset(held_out).for_each_tile(
        [&](int64_t first, const at::Tensor& tile) {
          const at::Tensor all = classifier.probabilities(tile).contiguous();
          for (int64_t i = 0; i < all.size(0); ++i) {
            const int64_t row = held_out[first + i];
            const std::span chances(all.const_data_ptr<float>() + i * known.classes, known.classes);
            confidences[given[row]] += chances[given[row]];
            ++counts[given[row]];
            const int64_t best = std::ranges::max_element(chances) - chances.begin();
            if (best != given[row]) issues.push_back({row, best, chances[best]});
          }
        });
  }
  std::erase_if(issues, [&](const LabelIssue& issue) {
    return counts[given[issue.image]] < least_labels_of_a_class ||
           issue.probability < least_probability ||
           issue.probability * counts[issue.suggestion] < confidences[issue.suggestion];
  });
  std::ranges::stable_sort(issues, std::greater(), &LabelIssue::probability);
  int64_t checked = 0;
  for (const int64_t count : counts) checked += count >= least_labels_of_a_class ? count : 0;
  return {checked, issues};
}

}  // namespace swav::commands

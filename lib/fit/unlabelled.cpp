#include "fit/unlabelled.h"

#include <set>

#include "base/counter.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"
#include "device/feed.h"
#include "embed/labelled_set.h"
#include "eval/groups/overlap.h"
#include "eval/shortlists.h"
#include "eval/spreading.h"

namespace swav::commands {
namespace {

constexpr int64_t most_unlabelled = 20'000;
constexpr double penalty_on_spread_labels = 100;  // From 10 to 1,000 made no difference.

// Without the images of the groups in `left_out`.
eval::FittedClassifier fit_without(const std::set<int64_t>& left_out, const Unlabelled& images,
                                   std::span<const int64_t> labels, int64_t classes,
                                   at::Device device) {
  std::vector<int64_t> rows;
  std::vector<int64_t> known;
  for (int64_t row = 0; row < images.features.size(); ++row) {
    if (left_out.contains(images.groups[row])) continue;
    rows.push_back(row);
    if (row < std::ssize(labels)) known.push_back(labels[row]);
  }
  const eval::Points features = images.features.subset(std::move(rows));
  const at::Tensor spread = eval::spread_labels(features, device::upload(known, at::kCPU));
  return eval::fit_with_penalty({features, spread.to(device)}, classes, penalty_on_spread_labels);
}

}  // namespace

dataset::ImageSet sample_unlabelled(const dataset::ImageSet& all) {
  dataset::ImageSet some = dataset::sample(all, most_unlabelled);
  if (some.size() < all.size())
    log::info("taking {} of the {} at random, which is enough to spread the labels over",
              with_commas(some.size()), count_of(all.size(), "unlabelled image"));
  return some;
}

Unlabelled join_unlabelled(const EmbeddedSet& labelled, const EmbeddedSet& others) {
  const int64_t known = labelled.images.size();
  const eval::Points all = labelled.features.followed_by(others.features);
  const eval::Groups groups =
      eval::find_groups({labelled.images, others.images}, all,
                        known <= most_unlabelled ? eval::Search::always : eval::Search::if_cheap);
  const std::vector<int64_t> open = not_yet_labelled(others.images, labelled.images);
  std::vector<int64_t> rows = eval::numbers_below(known);
  for (const int64_t image : open) {
    if (groups.objects[known + image] == known + image || !others.images.position(image).empty())
      rows.push_back(known + image);
  }
  const int64_t used = std::ssize(rows) - known;
  if (open.empty())
    log::warn("the images of {} are all labelled already", others.images.source().string());
  if (used < std::ssize(open))
    log::info("leaving out {} as copies or other shots",
              count_of(std::ssize(open) - used, "unlabelled image"));
  std::vector<int64_t> firsts = rows;
  for (int64_t& row : firsts) row = groups.firsts[row];
  return {others.images, used, all.subset(rows).kept(), firsts};
}

eval::FittedClassifier fit_by_spreading(const Unlabelled& images, const HeldOut& held_out,
                                        int64_t classes, at::Device device) {
  Counter counter("spreading the labels over", images.features.size());
  eval::FittedClassifier fitted = fit_without({}, images, held_out.labels, classes, device);
  fitted.guesses.assign(held_out.labels.size(), -1);
  for (int fold = 0; fold < eval::fold_count; ++fold) {
    counter.show(images.features.size() * (fold + 1) / (eval::fold_count + 1));
    std::vector<int64_t> rows;
    std::set<int64_t> groups;
    for (int64_t row = 0; row < std::ssize(held_out.folds); ++row) {
      if (held_out.folds[row] != fold) continue;
      rows.push_back(row);
      groups.insert(images.groups[row]);
    }
    if (rows.empty()) continue;
    const eval::FittedClassifier own =
        fit_without(groups, images, held_out.labels, classes, device);
    images.features.subset(rows).for_each_tile([&](int64_t first, const at::Tensor& tile) {
      const at::Tensor best = own.probabilities(tile).argmax(1);
      for (int64_t i = 0; i < best.size(0); ++i)
        fitted.guesses[rows[first + i]] = best.const_data_ptr<int64_t>()[i];
    });
  }
  return fitted;
}

}  // namespace swav::commands

#include "eval/few_shot.h"

#include <algorithm>
#include <array>
#include <map>

#include <ATen/ops/bincount.h>
#include <ATen/ops/linear.h>

#include "base/counter.h"
#include "base/random.h"

namespace swav::eval {
namespace {

constexpr int never_held_out = -1;
constexpr int64_t enough_held_out = 2000;  // images, after which further folds add little
// The strongest first, so that each fit is warm-started near its solution.
constexpr std::array penalties = {1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1};
constexpr double usual_penalty = 10;

at::Tensor class_sizes(const at::Tensor& labels, int64_t classes) {
  return at::bincount(labels.cpu(), {}, classes).to(at::kFloat);
}

// Standardised features, on the labels' device.
struct Scaling {
  at::Tensor mean;
  at::Tensor stddev;

  // A variance from few images is noisy, so each is averaged with the mean of all.
  explicit Scaling(const Examples& train) : mean(train.features.mean()) {
    const at::Tensor variance =
        train.features.map([&](const at::Tensor& rows) { return rows.sub(mean).square_(); }).mean();
    stddev = variance.add(variance.mean()).div(2).sqrt().clamp_min(1e-6).to(train.labels.device());
    mean = mean.to(stddev.device());
  }

  Examples operator()(const Examples& examples) const {
    const Points scaled = examples.features.map([own = *this](const at::Tensor& rows) {
      return rows.to(own.mean.device()).sub(own.mean).div_(own.stddev);
    });
    return {scaled.kept(), examples.labels};
  }
};

bool is_on_disk(const Examples& all) { return all.features.size() > all.features.most_kept(); }

// A pass over examples that stay on disk is slow, so a sample that fits in memory stands in for
// them until the last steps.
Examples kept_sample(const Examples& all) {
  if (!is_on_disk(all)) return all;
  std::vector<int64_t> rows =
      Random(0, Purpose::sampling).distinct(all.features.most_kept(), all.features.size());
  std::ranges::sort(rows);
  const Examples some = all.subset(rows);
  return {some.features.kept(), some.labels};
}

struct Fold {
  std::vector<int64_t> held_out;
  Examples train;
  Examples test;
  at::Tensor weights;
  at::Tensor class_weights;

  static Fold of(const Examples& all, const std::vector<int>& folds, int number, int64_t classes) {
    std::vector<int64_t> kept;
    std::vector<int64_t> held_out;
    for (int64_t i = 0; i < std::ssize(folds); ++i)
      (folds[i] == number ? held_out : kept).push_back(i);
    const Examples train = all.subset(kept);
    const Scaling scaling(train);
    // Each class weighs as much as it does in the whole set. Otherwise one that has lent an image
    // to the test is at a disadvantage for that very image, and few labels score below chance.
    const at::Tensor growth =
        class_sizes(all.labels, classes).div(class_sizes(train.labels, classes).clamp_min(1));
    const double share = 1.0 * train.labels.size(0) / all.labels.size(0);
    return {held_out, scaling(train), scaling(all.subset(held_out)),
            scaling.mean.new_zeros({all.features.width() + 1, classes}),
            balancing_weights(all.labels, classes).mul(growth.mul(share).to(all.labels.device()))};
  }

  // Returns the summed loss of the held-out images, with those weights on the classes.
  double score(const Examples& learned, double penalty, const at::Tensor& balance,
               std::vector<int64_t>& guesses) {
    weights = fit_softmax(learned, weights, penalty, dist::World(), class_weights);
    double loss = 0;
    test.features.for_each_tile([&](int64_t first, const at::Tensor& tile) {
      const at::Tensor log_odds = softmax_logits(tile, weights).log_softmax(1);
      const at::Tensor best = log_odds.argmax(1).cpu();
      for (int64_t i = 0; i < best.size(0); ++i)
        guesses[held_out[first + i]] = best.const_data_ptr<int64_t>()[i];
      const at::Tensor labels = test.labels.narrow(0, first, best.size(0)).unsqueeze(1);
      loss -= log_odds.mul(balance).gather(1, labels).sum().item<double>();
    });
    return loss;
  }
};

void cross_validate(const Examples& train, int64_t classes, std::span<const int64_t> groups,
                    FittedClassifier& result) {
  const std::vector<int> numbers = deal_folds(train.labels.cpu(), classes, groups);
  std::vector<Fold> folds;
  int64_t held_out = 0;
  for (int number = 0; number <= std::ranges::max(numbers) && held_out < enough_held_out; ++number)
    held_out += std::ssize(folds.emplace_back(Fold::of(train, numbers, number, classes)).held_out);
  if (folds.empty()) return;

  Counter counter("cross-validating on", held_out * std::ssize(penalties));
  const at::Tensor balance = balancing_weights(train.labels, classes);
  std::vector<Examples> samples;
  samples.reserve(folds.size());
  for (const Fold& fold : folds) samples.push_back(kept_sample(fold.train));
  std::optional<double> least;
  std::vector<int64_t> guesses = result.guesses;
  for (int64_t tried = 0; const double penalty : penalties) {
    double loss = 0;
    for (size_t i = 0; i < folds.size(); ++i)
      loss += folds[i].score(samples[i], penalty, balance, guesses);
    counter.show(++tried * held_out);
    if (least && loss > *least * 1.02) break;
    if (least && loss >= *least) continue;
    least = loss;
    result.penalty = penalty;
    result.guesses = guesses;
  }
  for (Fold& fold : folds) {
    if (is_on_disk(fold.train)) fold.score(fold.train, result.penalty, balance, result.guesses);
  }
}

}  // namespace

// Each class is dealt out over the folds. One with a single group must stay in training.
std::vector<int> deal_folds(const at::Tensor& labels, int64_t classes,
                            std::span<const int64_t> groups) {
  std::vector<std::vector<int64_t>> members(classes);
  std::map<int64_t, int> folds_of_groups;
  const Permutation order(labels.size(0), Random(0, Purpose::sampling));
  for (int64_t i = 0; i < labels.size(0); ++i) {
    if (folds_of_groups.emplace(groups[order[i]], never_held_out).second)
      members[labels.const_data_ptr<int64_t>()[order[i]]].push_back(groups[order[i]]);
  }
  std::erase_if(members, [](const auto& own) { return own.size() < 2; });
  if (members.size() < 2) members.clear();
  for (int64_t dealt = 0; const auto& own : members) {
    for (const int64_t group : own) folds_of_groups[group] = static_cast<int>(dealt++ % fold_count);
  }
  std::vector<int> folds;
  for (const int64_t group : groups) folds.push_back(folds_of_groups[group]);
  return folds;
}

// In cross-validation on magnetic tiles, a power of 1 gained 3 points of balanced accuracy over
// this and lost up to 12 of top-1, and 0 all but gave up the rare defects.
at::Tensor balancing_weights(const at::Tensor& labels, int64_t classes) {
  constexpr double power = 0.75;
  const at::Tensor sizes = class_sizes(labels, classes);
  const at::Tensor weights = sizes.clamp_min(1).pow(-power);
  return weights.mul(labels.size(0)).div(weights.dot(sizes)).to(labels.device());
}

at::Tensor FittedClassifier::probabilities(const at::Tensor& features) const {
  return at::linear(features.to(weight.device()), weight, bias).softmax(1).cpu();
}

FittedClassifier fit_with_penalty(const Examples& train, int64_t classes, double penalty) {
  const Scaling scaling(train);
  const Examples scaled = scaling(train);
  const auto fit_from = [&](const at::Tensor& start, const Examples& examples) {
    return fit_softmax(examples, start, penalty, dist::World(),
                       balancing_weights(train.labels, classes));
  };
  at::Tensor weights = scaling.mean.new_zeros({train.features.width() + 1, classes});
  if (is_on_disk(train)) weights = fit_from(weights, kept_sample(scaled));
  weights = fit_from(weights, scaled);
  const at::Tensor weight = weights.slice(0, 0, -1).t().div(scaling.stddev);
  return {weight, weights[-1].sub(weight.mv(scaling.mean)), penalty};
}

FittedClassifier fit_classifier(const Examples& train, int64_t classes,
                                std::span<const int64_t> groups) {
  FittedClassifier tried{.penalty = usual_penalty,
                         .guesses = std::vector<int64_t>(train.labels.size(0), never_held_out)};
  cross_validate(train, classes, groups, tried);
  FittedClassifier result = fit_with_penalty(train, classes, tried.penalty);
  result.guesses = std::move(tried.guesses);
  return result;
}

}  // namespace swav::eval

#include "fit/choice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "eval/few_shot.h"

namespace swav::commands {
namespace {

// With 5 or 15 labels a class, any margin from 0 to 1.5 did as well on three sets of ordinary
// images. Rare defects have few groups, so a wide margin would ignore a lead of several points.
constexpr double standard_errors = 0.5;

// What each group adds to the balanced accuracy.
std::map<int64_t, double> shares_of_groups(const HeldOut& held_out, const Guesses& guesses) {
  std::map<int64_t, double> sizes;
  for (size_t i = 0; i < guesses.size(); ++i) {
    if (held_out.folds[i] >= 0) ++sizes[held_out.labels[i]];
  }
  std::map<int64_t, double> shares;
  for (size_t i = 0; i < guesses.size(); ++i) {
    const int64_t label = held_out.labels[i];
    if (held_out.folds[i] >= 0)
      shares[held_out.groups[i]] += (guesses[i] == label) / sizes[label] / sizes.size();
  }
  return shares;
}

int64_t hits_of(const HeldOut& held_out, const Guesses& guesses) {
  int64_t hits = 0;
  for (size_t i = 0; i < guesses.size(); ++i)
    hits += held_out.folds[i] >= 0 && guesses[i] == held_out.labels[i];
  return hits;
}

// By how much `one` beats `other`, less that many standard errors.
double lead_of(const HeldOut& held_out, const Guesses& one, const Guesses& other, double errors) {
  const std::map<int64_t, double> others = shares_of_groups(held_out, other);
  double lead = 0;
  double variance = 0;
  for (const auto& [group, share] : shares_of_groups(held_out, one)) {
    lead += share - others.at(group);
    variance += std::pow(share - others.at(group), 2);
  }
  return lead - errors * std::sqrt(variance);
}

}  // namespace

double HeldOut::balanced_accuracy(const Guesses& guesses) const {
  const std::map<int64_t, double> shares = shares_of_groups(*this, guesses);
  double sum = shares.empty() ? NAN : 0;
  for (const double share : shares | std::views::values) sum += share;
  return sum;
}

size_t HeldOut::choose(const std::vector<Guesses>& candidates) const {
  const auto is_clearly_better = [&](size_t one, size_t other) {
    return lead_of(*this, candidates[one], candidates[other], standard_errors) > 1e-9;
  };
  const size_t plain = candidates.size() - (ends_with_spreading ? 1 : 0);
  const size_t unturned = plain - (turned_from ? 1 : 0);
  size_t best = prefers_first && unturned > 1 ? 1 : 0;
  for (size_t i = best + 1; i < unturned; ++i) {
    if (balanced_accuracy(candidates[i]) > balanced_accuracy(candidates[best]) + 1e-9) best = i;
  }
  if (best == turned_from && !is_clearly_better(best, unturned)) best = unturned;
  if (prefers_first && !is_clearly_better(best, 0)) best = 0;
  if (!ends_with_spreading) return best;
  const double chance = 1.0 / (std::ranges::max(labels) + 1);
  const bool is_poor = balanced_accuracy(candidates[plain]) < (1 + chance) / 2;
  const auto lead = [&](double errors) {
    return lead_of(*this, candidates[plain], candidates[best], errors);
  };
  if (!is_poor) return lead(0) > -1e-9 ? plain : best;
  // A few lucky images of rare classes can hide that it has torn up a common one.
  const bool is_clear =
      lead(1) > 1e-9 && hits_of(*this, candidates[plain]) >= hits_of(*this, candidates[best]);
  return is_clear ? plain : best;
}

Guesses HeldOut::nested_guesses(const std::vector<Guesses>& candidates) const {
  Guesses nested(labels.size(), -1);
  for (int fold = 0; fold < eval::fold_count; ++fold) {
    HeldOut others = *this;
    std::ranges::replace(others.folds, fold, -1);
    const Guesses& chosen = candidates[others.choose(candidates)];
    for (size_t i = 0; i < nested.size(); ++i) {
      if (folds[i] == fold) nested[i] = chosen[i];
    }
  }
  return nested;
}

}  // namespace swav::commands

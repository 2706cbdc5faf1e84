#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "dataset/listing.h"
#include "report/verdict.h"

namespace swav::report {
namespace {

constexpr double least_score_of_a_found_class = 1;  // percent
constexpr double usual_images = 2000;               // for a score that does not count its own

struct Metric {
  std::string_view field;
  std::string_view title;
  std::string_view baseline_field;  // without it in the history, the baseline scores `otherwise`
  std::optional<double> otherwise;
  std::string_view trivial;
  std::string_view per_class;  // how the fields of the classes' own scores start
  double to_percent = 1;
};

constexpr Metric judged_metrics[] = {
    {"val_top1",
     "accuracy",
     "val_majority_top1",
     {},
     "always naming the commonest class",
     "val_recall/"},
    {"val_miou",
     "mIoU",
     "val_trivial_miou",
     {},
     "giving every pixel the commonest class",
     "val_iou/"},
    {"val_map", "mAP", "val_trivial_map", 0, "giving every image the same prediction", "val_ap/"},
    {"val_r2", "R²", "", 0, "always predicting the mean", "", 100},
    {"val_pair_accuracy", "pair accuracy", "", 50, "guessing", ""},
};

dataset::NameSample classes_never_found(const History& history, std::string_view prefix,
                                        double step) {
  dataset::NameSample names;
  for (const auto& [field, curve] : history.curves) {
    if (prefix.empty() || !field.starts_with(prefix)) continue;
    if (history.at(field, step).value_or(100) < least_score_of_a_found_class)
      names.add(field.substr(prefix.size()));
  }
  return names;
}

std::optional<Verdict> judge_by(const Metric& metric, const History& history,
                                std::optional<int64_t> kept) {
  const double step = history.step_scored(metric.field, kept);
  const double score = history.at(metric.field, step).value();
  std::optional<double> trivial = history.at(metric.baseline_field, step);
  if (!trivial) trivial = metric.otherwise;
  if (!trivial) return std::nullopt;
  const auto text = [&](double value) {
    return metric.to_percent == 1 ? fmt::format("{:.1f}%", value) : fmt::format("{:.2f}", value);
  };
  const double noise =
      noise_between(std::max(metric.to_percent * score, 0.0), metric.to_percent * *trivial,
                    history.at("val_images", step).value_or(usual_images)) /
      metric.to_percent;
  Verdict verdict{Verdict::Mood::good, "The run is healthy"};
  verdict.reasons.push_back(fmt::format(
      "At step {}, validation {} is {}, where {} scores {}. A lead of up to {} could be noise.",
      with_commas(static_cast<int64_t>(step)), metric.title, text(score), metric.trivial,
      text(*trivial), text(noise)));
  const dataset::NameSample missed = classes_never_found(history, metric.per_class, step);
  if (missed.count() > 0) {
    verdict.mood = Verdict::Mood::bad;
    verdict.headline = fmt::format("The model never finds {} of its classes", missed.count());
    verdict.reasons.push_back(
        fmt::format("It scores below {:g}% on: {}.", least_score_of_a_found_class, missed.text()));
  }
  if (score <= *trivial + noise) {
    verdict.mood =
        std::max(verdict.mood, score > *trivial ? Verdict::Mood::unsure : Verdict::Mood::bad);
    verdict.headline = fmt::format("The model is {} better than {}",
                                   score > *trivial ? "not clearly" : "no", metric.trivial);
  }
  if (verdict.mood == Verdict::Mood::good && history.at("val_all_seen", step)) {
    verdict.mood = Verdict::Mood::unsure;
    verdict.headline = "The model was validated on its own training images";
  }
  return verdict;
}

}  // namespace

std::optional<Verdict> judge_validation(const History& history, std::optional<int64_t> kept) {
  for (const Metric& metric : judged_metrics) {
    if (history.last(metric.field)) return judge_by(metric, history, kept);
  }
  return std::nullopt;
}

// Agresti and Caffo's, which holds for few images too.
double noise_between(double score, double other, double images) {
  constexpr double standard_errors = 1.96;
  const auto variance = [&](double percent) {
    const double share = (percent / 100 * images + 1) / (images + 2);
    return share * (1 - share) / (images + 2);
  };
  return 100 * standard_errors * std::sqrt(variance(score) + variance(other));
}

}  // namespace swav::report

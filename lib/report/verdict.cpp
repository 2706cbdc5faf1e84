#include "report/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace swav::report {
namespace {

using Mood = Verdict::Mood;

constexpr double clearly_below_ln_k = 0.97;
constexpr double clear_agreement = 0.15;
constexpr double usual_knn_images = 2000;  // for runs that did not record theirs

// The last kNN score compared with another.
struct Comparison {
  std::string baseline;  // reads on from "better than"
  double score;
  double noise;  // percentage points
  Mood mood;

  std::string words() const {
    constexpr std::array names = {"better", "no better", "worse"};
    return fmt::format("{} than {}", names.at(static_cast<size_t>(mood)), baseline);
  }
};

Comparison compare(const History& history, std::string baseline, double score) {
  const double last = history.last("knn_top1").value();
  const double images = history.last("knn_images").value_or(usual_knn_images);
  const double noise = noise_between(score, last, images);
  Mood mood = Mood::unsure;
  if (std::abs(last - score) > noise) mood = last > score ? Mood::good : Mood::bad;
  return {std::move(baseline), score, noise, mood};
}

// The latest kNN scores that are all of one set, and so compare.
std::vector<Point> comparable_scores(const History& history) {
  if (!history.last("knn_top1")) return {};
  std::vector<Point> scores = history.curves.at("knn_top1");
  if (!history.last("knn_set")) return scores;
  for (const Point& set : history.curves.at("knn_set")) {
    if (set.value != history.last("knn_set"))
      std::erase_if(scores, [&](const Point& score) { return score.step <= set.step; });
  }
  return scores;
}

// With the initial model, then with any teacher. Nothing until there are two scores.
std::vector<Comparison> find_comparisons(const History& history) {
  const std::vector<Point> scores = comparable_scores(history);
  if (scores.size() < 2) return {};
  const auto [step, first] = scores.front();
  if (step > 0)
    return {compare(history, "it was at step " + with_commas(static_cast<int64_t>(step)), first)};
  std::vector<Comparison> found = {
      compare(history, "its start", std::max(first, history.last("start_knn_top1").value_or(0)))};
  if (const std::optional<double> teacher = history.last("teacher_knn_top1")) {
    const double size = history.last("teacher_size").value_or(0);
    found.push_back(compare(history, fmt::format("its teacher at {} pixels", size), *teacher));
  }
  return found;
}

bool has_validation(const History& history) {
  return std::ranges::any_of(history.curves,
                             [](const auto& curve) { return curve.first.starts_with("val_"); });
}

void explain_knn(const History& history, std::vector<std::string>& reasons) {
  std::vector<Point> curve = comparable_scores(history);
  if (curve.empty()) return;
  const bool has_start = curve.front().step == 0;
  reasons.push_back(fmt::format("kNN accuracy went from {:.1f}% to {:.1f}%; chance is {:.1f}%.",
                                curve.front().value, curve.back().value,
                                history.last("knn_chance").value_or(0)));
  if (const std::optional<double> majority = history.last("knn_majority"))
    reasons.back() += fmt::format(" Always naming the commonest class scores {:.1f}%.", *majority);
  for (const auto& [field, title] :
       {std::pair(std::string("start"), "initial model"), {"teacher", "teacher"}}) {
    if (const std::optional<double> score = history.last(field + "_knn_top1"); score && has_start) {
      reasons.push_back(fmt::format("The {} scores {:.1f}% at {} pixels.", title, *score,
                                    history.last(field + "_size").value_or(0)));
    }
  }
  for (const Comparison& one : find_comparisons(history)) {
    reasons.push_back(fmt::format("That is {}: {:+.1f} points, where up to {:.1f} could be noise.",
                                  one.words(), curve.back().value - one.score, one.noise));
  }
  if (has_start) {
    curve.insert(curve.begin(), {0, history.last("start_knn_top1").value_or(0)});
  } else {
    reasons.emplace_back(
        "The initial model was not scored on these images; `swav-train eval` can do so.");
  }
  const Point best = std::ranges::max(curve, {}, &Point::value);
  if (best.value > curve.back().value && history.last("knn_images") && !has_validation(history)) {
    reasons.push_back(
        fmt::format("The run folder resolves to checkpoints/best.safetensors, of step {}, which "
                    "scored {:.1f}%.",
                    with_commas(static_cast<int64_t>(best.step)), best.value));
  }
}

bool has_warning(const History& history, const std::string& name) {
  return std::ranges::count(history.warnings, name, &History::Warning::name) > 0;
}

bool is_learning(const History& history) {
  const double loss = history.last("loss").value();
  const std::optional<double> ln_k = history.last("ln_k");
  if (!ln_k) return loss < history.first("loss");
  return loss < clearly_below_ln_k * *ln_k &&
         history.last("agreement").value_or(1) > clear_agreement;
}

std::vector<std::string> find_reasons(const History& history) {
  std::vector<std::string> reasons;
  if (const std::optional<double> loss = history.last("loss")) {
    std::string& text = reasons.emplace_back(
        fmt::format("The loss went from {:.2f} to {:.2f}", *history.first("loss"), *loss));
    if (const std::optional<double> ln_k = history.last("ln_k"))
      text += fmt::format(", where guessing gives {:.2f}", *ln_k);
    text += '.';
    if (const std::optional<double> agreement = history.last("agreement")) {
      text += fmt::format(" Two crops of one image agree by {:.2f}, on a scale from 0 to 1.",
                          *agreement);
    }
  }
  for (const auto& [field, title] : {std::pair("val_top1", "Validation accuracy"),
                                     {"val_pair_accuracy", "Pair accuracy"},
                                     {"val_miou", "Validation mIoU"},
                                     {"val_map", "Validation mAP"}}) {
    if (const std::optional<double> score = history.last(field))
      reasons.push_back(
          fmt::format("{} went from {:.1f}% to {:.1f}%.", title, *history.first(field), *score));
  }
  if (const std::optional<double> score = history.last("val_r2"))
    reasons.push_back(
        fmt::format("Validation R² went from {:.2f} to {:.2f}.", *history.first("val_r2"), *score));
  if (history.last("knn_top1")) {
    explain_knn(history, reasons);
  } else if (!has_validation(history)) {
    reasons.emplace_back(
        "Without labels it cannot know how useful the features are. Give it a few with "
        "`init --labelled` or monitor.knn, or run `swav-train eval`.");
  }
  for (const History::Warning& warning : history.warnings) {
    reasons.push_back(fmt::format("Warning at step {}, {}{}{}.", with_commas(warning.step),
                                  warning.name, warning.message.empty() ? "" : ": ",
                                  warning.message));
  }
  return reasons;
}

}  // namespace

History History::parse(const std::string& lines) {
  History history;
  std::istringstream text(lines);
  for (std::string line; std::getline(text, line);) {
    auto object = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!object.is_object() || !object["step"].is_number_integer()) continue;
    const int64_t step = object["step"];
    if (object["warning"].is_string()) {
      const std::string name = object["warning"];
      const nlohmann::json& message = object["message"];
      if (std::ranges::count(history.warnings, name, &Warning::name) == 0)
        history.warnings.push_back({step, name, message.is_string() ? message : ""});
      continue;
    }
    for (const auto& [field, value] : object.items()) {
      if (value.is_number()) history.curves[field].emplace_back(step, value.get<double>());
    }
  }
  return history;
}

std::optional<double> History::first(std::string_view field) const {
  const auto found = curves.find(field);
  return found == curves.end() ? std::nullopt : std::optional(found->second.front().value);
}

std::optional<double> History::last(std::string_view field) const {
  const auto found = curves.find(field);
  return found == curves.end() ? std::nullopt : std::optional(found->second.back().value);
}

std::optional<double> History::at(std::string_view field, double step) const {
  const auto curve = curves.find(field);
  if (curve == curves.end()) return std::nullopt;
  const auto point = std::ranges::find(curve->second, step, &Point::step);
  return point == curve->second.end() ? std::nullopt : std::optional(point->value);
}

double History::step_scored(std::string_view field, std::optional<int64_t> wanted) const {
  return wanted && at(field, *wanted) ? *wanted : curves.find(field)->second.back().step;
}

int64_t History::steps() const {
  return curves.contains("loss") ? static_cast<int64_t>(curves.at("loss").back().step) : 0;
}

Verdict judge(const History& history, bool has_baseline, std::optional<int64_t> kept) {
  const auto verdict = [&](Mood mood, const std::string& headline) {
    return Verdict{mood, headline, find_reasons(history)};
  };
  const auto is_late_failure = [&](const History::Warning& warning) {
    return warning.name == "non_finite" && warning.step > history.steps();
  };
  if (has_warning(history, "diverged") || std::ranges::any_of(history.warnings, is_late_failure))
    return verdict(Mood::bad, "The run has met non-finite values");
  if (!history.last("loss")) return verdict(Mood::unsure, "It is too early to tell");
  if (!is_learning(history) && has_warning(history, "collapse"))
    return verdict(Mood::bad, "The run has collapsed");
  if (std::optional<Verdict> validated = judge_validation(history, kept)) {
    std::ranges::move(find_reasons(history), std::back_inserter(validated->reasons));
    if (validated->mood != Mood::good || history.warnings.empty()) return *validated;
    return {Mood::unsure, "The run is learning, with warnings", validated->reasons};
  }
  if (const std::vector<Comparison> found = find_comparisons(history); !found.empty()) {
    std::string headline = "The result is " + found.front().words();
    if (found.size() > 1) headline += ", and " + found.back().words();
    const bool has_doubts = found.back().mood != Mood::good || !history.warnings.empty() ||
                            (has_baseline && comparable_scores(history).front().step > 0);
    return verdict(std::max(found.front().mood, has_doubts ? Mood::unsure : Mood::good), headline);
  }
  if (!is_learning(history)) return verdict(Mood::unsure, "The run has not clearly begun to learn");
  if (has_baseline && history.warnings.empty()) {
    return verdict(
        Mood::unsure,
        history.last("knn_top1")
            ? "It is too early to tell"
            : "The run is learning, but without labels it cannot know whether that helped");
  }
  return history.warnings.empty() ? verdict(Mood::good, "The run is healthy")
                                  : verdict(Mood::unsure, "The run is learning, with warnings");
}

}  // namespace swav::report

#include "tools/report/verdict.h"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace swav::report {
namespace {

using Mood = Verdict::Mood;

constexpr double clearly_below_ln_k = 0.97;
constexpr double clear_agreement = 0.15;
constexpr double knn_noise = 2;  // percentage points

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
  for (const auto& [field, title] :
       {std::pair("val_top1", "Validation"), {"val_pair_accuracy", "Pair"}}) {
    if (const std::optional<double> score = history.last(field)) {
      reasons.push_back(fmt::format("{} accuracy went from {:.1f}% to {:.1f}%.", title,
                                    *history.first(field), *score));
    }
  }
  if (const std::optional<double> knn = history.last("knn_top1")) {
    reasons.push_back(fmt::format("kNN accuracy went from {:.1f}% to {:.1f}%; chance is {:.1f}%.",
                                  *history.first("knn_top1"), *knn,
                                  history.last("knn_chance").value_or(0)));
  } else if (history.last("ln_k")) {
    reasons.emplace_back(
        "Only labels can tell how useful the features are: see monitor.knn and swav-train eval.");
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

int64_t History::steps() const {
  return curves.contains("loss") ? static_cast<int64_t>(curves.at("loss").back().step) : 0;
}

Verdict judge(const History& history) {
  const auto verdict = [&](Mood mood, const char* headline) {
    return Verdict{mood, headline, find_reasons(history)};
  };
  const auto is_late_failure = [&](const History::Warning& warning) {
    return warning.name == "non_finite" && warning.step > history.steps();
  };
  if (has_warning(history, "diverged") || std::ranges::any_of(history.warnings, is_late_failure))
    return verdict(Mood::bad, "The run has met non-finite values");
  if (!history.last("loss")) return verdict(Mood::unsure, "It is too early to tell");
  if (!is_learning(history)) {
    return has_warning(history, "collapse")
               ? verdict(Mood::bad, "The run has collapsed")
               : verdict(Mood::unsure, "The run has not clearly begun to learn");
  }
  if (history.last("knn_top1").value_or(0) < history.first("knn_top1").value_or(0) - knn_noise)
    return verdict(Mood::unsure, "The loss is low, but the features have become less useful");
  return history.warnings.empty() ? verdict(Mood::good, "The run is healthy")
                                  : verdict(Mood::unsure, "The run is learning, with warnings");
}

}  // namespace swav::report

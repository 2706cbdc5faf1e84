#include "eval/metrics/confusion.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace swav::eval {
namespace {

std::optional<double> percent_of(int64_t part, int64_t whole) {
  return whole > 0 ? std::optional(100.0 * part / whole) : std::nullopt;
}

Json or_null(std::optional<double> score) { return score ? Json(*score) : Json(); }

std::string or_dash(std::optional<double> score) {
  return score ? fmt::format("{:.1f}%", *score) : "-";
}

}  // namespace

std::optional<double> Confusion::Class::recall() const { return percent_of(right, images); }
std::optional<double> Confusion::Class::precision() const { return percent_of(right, predicted); }

Confusion::Confusion(const std::vector<std::string>& names, std::span<const Outcome> outcomes)
    : images_(std::ssize(outcomes)) {
  for (const std::string& name : names) classes_.push_back({name});
  for (const auto& [image, truth, guess] : outcomes) {
    Class& own = classes_.at(truth);
    ++own.images;
    if (guess < 0) continue;
    ++classes_.at(guess).predicted;
    if (guess == truth) {
      ++own.right;
    } else {
      own.mistaken_for[guess].push_back(image);
    }
  }
}

int64_t Confusion::count(int64_t truth, int64_t guess) const {
  const Class& own = classes_.at(truth);
  if (guess == truth) return own.right;
  const auto found = own.mistaken_for.find(guess);
  return found == own.mistaken_for.end() ? 0 : std::ssize(found->second);
}

double Confusion::top1() const {
  int64_t right = 0;
  for (const Class& own : classes_) right += own.right;
  return percent_of(right, images_).value_or(0);
}

double Confusion::balanced_accuracy() const {
  double sum = 0;
  for (const Class& own : classes_) sum += own.recall().value_or(0);
  return sum / std::max<int64_t>(std::ranges::count_if(classes_, &Class::images), 1);
}

double Confusion::majority_top1() const {
  return percent_of(std::ranges::max_element(classes_, {}, &Class::images)->images, images_)
      .value_or(0);
}

Json Confusion::json() const {
  Json fields = {{"balanced_accuracy", balanced_accuracy()},
                 {"majority_top1", majority_top1()},
                 {"per_class", Json::array()},
                 {"confusion", nullptr}};
  for (const Class& own : classes_) {
    fields["per_class"].push_back({{"class", own.name},
                                   {"images", own.images},
                                   {"precision", or_null(own.precision())},
                                   {"recall", or_null(own.recall())}});
  }
  const int64_t shown = std::ssize(classes_) <= most_classes_shown ? std::ssize(classes_) : 0;
  for (int64_t truth = 0; truth < shown; ++truth) {
    Json& row = fields["confusion"].emplace_back();
    for (int64_t guess = 0; guess < shown; ++guess) row.push_back(count(truth, guess));
  }
  return fields;
}

std::string Confusion::table() const {
  std::string text = fmt::format(
      "balanced accuracy: {:.1f}%; always naming the commonest class scores {:.1f}% "
      "top-1\n",
      balanced_accuracy(), majority_top1());
  if (std::ssize(classes_) > most_classes_shown) return text;
  text += fmt::format("{:<24}{:>8}{:>11}{:>8}  {}\n", "class", "images", "precision", "recall",
                      "most often taken for");
  for (const Class& own : classes_) {
    text += fmt::format("{:<24}{:>8}{:>11}{:>8}", printable(own.name), own.images,
                        or_dash(own.precision()), or_dash(own.recall()));
    const auto usual = std::ranges::max_element(own.mistaken_for, {},
                                                [](const auto& one) { return one.second.size(); });
    if (usual != own.mistaken_for.end())
      text +=
          fmt::format("  {} ({})", printable(classes_[usual->first].name), usual->second.size());
    text += '\n';
  }
  return text;
}

}  // namespace swav::eval

#include "fit/cross_validation.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/listing.h"

namespace swav::commands {
namespace {

constexpr size_t weakest_shown = 3;

std::vector<eval::Outcome> held_out_outcomes(std::span<const int64_t> labels,
                                             std::span<const int64_t> guesses) {
  std::vector<eval::Outcome> outcomes;
  for (int64_t row = 0; row < std::ssize(labels); ++row) {
    if (guesses[row] >= 0) outcomes.push_back({row, labels[row], guesses[row]});
  }
  return outcomes;
}

}  // namespace

CrossValidation::CrossValidation(const std::vector<std::string>& names,
                                 std::span<const int64_t> labels, std::span<const int64_t> guesses,
                                 std::span<const int64_t> groups)
    : confusion_(names, held_out_outcomes(labels, guesses)), images_(std::ssize(labels)) {
  std::set<int64_t> held_out;
  for (int64_t row = 0; row < images_; ++row) {
    if (guesses[row] >= 0) held_out.insert(groups[row]);
  }
  groups_ = std::ssize(held_out);
  dataset::NameSample lone;
  for (const eval::Confusion::Class& own : confusion_.classes()) {
    if (own.images > 0) {
      weakest_.push_back(own);
    } else {
      lone.add(own.name);
    }
  }
  if (lone.count() > 0 && groups_ > 0) {
    log::warn(
        "classes with one image, or one group of them, are learned but cannot be checked: {}; "
        "label a few more",
        lone.text());
  }
  std::ranges::stable_sort(weakest_, {}, &eval::Confusion::Class::recall);
}

// Wilson's, for 95%. The images of a group are not independent, so it counts as one.
std::array<double, 2> CrossValidation::interval() const {
  constexpr double z = 1.96;
  const double share = confusion_.top1() / 100;
  const double total = groups_ + z * z;
  const double middle = (share * groups_ + z * z / 2) / total;
  const double spread = z / total * std::sqrt(groups_ * share * (1 - share) + z * z / 4);
  return {100 * (middle - spread), 100 * (middle + spread)};
}

std::string CrossValidation::table() const {
  if (weakest_.empty())
    return "expected accuracy: unknown, since that takes two classes with two unrelated images "
           "each\n";
  std::string text = fmt::format(
      "expected accuracy: {:.1f}% (likely {:.0f}% to {:.0f}%), by cross-validation on {}{}\n",
      confusion_.top1(), std::abs(interval()[0]), interval()[1],
      count_of(confusion_.images(), "image"),
      groups_ < confusion_.images() ? " in " + count_of(groups_, "group") : "");
  text += confusion_.top1() == 100 ? "weakest classes: none had a mistake\n" : "weakest classes:\n";
  for (const auto& own : std::span(weakest_).first(std::min(weakest_shown, weakest_.size()))) {
    if (own.right < own.images)
      text += fmt::format("  {}: {} of {} right\n", printable(own.name), own.right, own.images);
  }
  return text + confusion_.table();
}

Json CrossValidation::json() const {
  Json fields = {{"expected_top1", nullptr},   {"expected_top1_interval", nullptr},
                 {"train_images", images_},    {"held_out_images", confusion_.images()},
                 {"held_out_groups", groups_}, {"weakest", Json::array()}};
  if (weakest_.empty()) return fields;
  fields.update({{"expected_top1", confusion_.top1()}, {"expected_top1_interval", interval()}});
  for (const eval::Confusion::Class& own : weakest_)
    fields["weakest"].push_back(
        {{"class", own.name}, {"right", own.right}, {"images", own.images}});
  fields.update(confusion_.json());
  return fields;
}

}  // namespace swav::commands

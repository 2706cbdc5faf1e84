#include "config/resolved.h"

#include <algorithm>
#include <stdexcept>

#include "config/render.h"

namespace swav::config {

std::string Resolved::yaml() const { return to_yaml(options); }

const std::string& Resolved::value(std::string_view key) const {
  const auto option = std::ranges::find(options, key, &Option::key);
  if (option == options.end()) throw std::logic_error(fmt::format("there is no option {}", key));
  return option->value;
}

std::string Resolved::mention(std::string_view key) const {
  const auto option = std::ranges::find(options, key, &Option::key);
  const std::string& place =
      option == options.end() || option->place.empty() ? source : option->place;
  return place.empty() ? std::string(key) : fmt::format("{}: {}", place, key);
}

void Resolved::refuse(std::string_view key, std::string_view problem) const {
  throw InputError("{} {}", mention(key), problem);
}

std::vector<Change> Resolved::changes_from(const Resolved& before) const {
  std::vector<Change> changes;
  for (const Option& now : options) {
    const auto then = std::ranges::find(before.options, now.key, &Option::key);
    if (then != before.options.end() && then->is_active && now.is_active &&
        then->value != now.value) {
      changes.push_back({now.key, then->value, now.value, now.is_harmless});
    }
  }
  return changes;
}

}  // namespace swav::config

#include "tools/report/history.h"

#include <algorithm>
#include <sstream>

#include <nlohmann/json.hpp>

namespace swav::report {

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

}  // namespace swav::report

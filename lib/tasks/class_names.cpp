#include "tasks/class_names.h"

#include <ranges>

#include "base/text.h"

namespace swav::tasks {

std::string join_class_names(std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names) text += percent_encode(name, "\n") + '\n';
  if (!text.empty()) text.pop_back();
  return text;
}

std::vector<std::string> split_class_names(std::string_view text) {
  std::vector<std::string> names;
  for (const auto line : std::views::split(text, '\n'))
    names.push_back(percent_decode({line.begin(), line.end()}));
  return names;
}

}  // namespace swav::tasks

#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace swav {

// The components of one kind, such as the methods. Each has a `name`, and its file lists it with
// one line at namespace scope:
//
//   const Registry<Task> multilabel_entry(multilabel_task);
//
// Nothing refers to that line, so its module must be linked WHOLE (see cmake/module.cmake).
template <typename Entry>
class Registry {
 public:
  explicit Registry(Entry (*make)()) { makers().push_back(make); }

  // Sorted by name. Not before main() begins.
  static const std::vector<Entry>& all() {
    static const std::vector<Entry> entries = [] {
      std::vector<Entry> made;
      made.reserve(makers().size());
      for (const auto make : makers()) made.push_back(make());
      std::ranges::sort(made, {}, &Entry::name);
      return made;
    }();
    return entries;
  }

  static std::vector<std::string> names() {
    std::vector<std::string> found;
    for (const Entry& entry : all()) found.push_back(entry.name);
    return found;
  }

  // Null if there is none.
  static const Entry* find(std::string_view name) {
    const auto found = std::ranges::find(all(), name, &Entry::name);
    return found == all().end() ? nullptr : &*found;
  }

 private:
  static std::vector<Entry (*)()>& makers() {
    static std::vector<Entry (*)()> listed;
    return listed;
  }
};

}  // namespace swav

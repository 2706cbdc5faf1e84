#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "config/section.h"

namespace swav::config {

struct Change {
  std::string key;
  std::string before;
  std::string after;
  bool is_harmless = false;
};

// Every option of a valid config, in the order of declaration.
struct Resolved {
  std::vector<Option> options;
  std::string source;  // the file, which stands as the place of a default

  std::string yaml() const;

  // The YAML of an option that exists.
  const std::string& value(std::string_view key) const;

  // "run.yaml:14: method.epsilon", to begin a message about that option.
  std::string mention(std::string_view key) const;

  // Throws the InputError for a value that the data or the machine rules out.
  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const;

  // Runs `work`, and puts the mention of `key` before any InputError from it.
  template <typename Work>
  auto blaming(std::string_view key, Work work) const {
    try {
      return work();
    } catch (const InputError& error) {
      throw InputError("{}: {}", mention(key), error.what());
    }
  }

  // The options that both configs have, with different values.
  std::vector<Change> changes_from(const Resolved& before) const;
};

}  // namespace swav::config

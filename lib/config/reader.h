#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "config/node.h"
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

// Hands a merged config to the components that declare options, and records what they declared.
class Reader {
 public:
  explicit Reader(Node merged);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  Section root();

  // Throws one InputError that lists unknown keys, bad values and rejected combinations.
  Resolved finish() const;

  // What has been declared so far, whether or not the config is valid.
  std::vector<Option> options() const;

 private:
  friend class Section;

  void find_unknown(const Node& node, const std::string& path, std::vector<std::string>& out) const;
  std::string remedy_for_unknown(const std::string& path, const std::string& key) const;

  Node merged_;
  std::deque<Option> options_;
  std::set<std::string> known_keys_;  // sections too
  std::set<std::string> section_keys_;
  std::map<std::string, std::function<bool(const std::string&)>> has_same_keys_;  // by section
  std::vector<std::string> bad_values_;
  std::vector<std::string> rejections_;
};

// Reads `yaml` with `read(section)` and checks it: the short way for one component, as in tests.
template <typename Read>
Resolved read_yaml(std::string_view yaml, Read read) {
  Reader reader(parse_yaml(yaml, "config"));
  read(reader.root());
  return reader.finish();
}

}  // namespace swav::config

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace swav::config {

constexpr size_t max_config_bytes = 1 << 20;
constexpr size_t max_config_depth = 32;
constexpr size_t max_config_values = 100'000;  // with aliases expanded
constexpr size_t max_base_chain = 32;

// A YAML value that remembers where it was written.
struct Node {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string key;    // in the map that holds it
  std::string text;   // of a scalar, a spelt-out null, or any value on the command line
  std::string place;  // "run.yaml:14"
  std::vector<Node> children;
  // A later layer has changed its section's `name` or `arch`, so the key need not exist now. This
  // is the choice that it was written for, which is empty for the default.
  std::optional<std::string> superseded;
  std::optional<std::string> saved_in;  // see as_saved()

  const Node* find(std::string_view child_key) const;
  Node* find(std::string_view child_key);

  // What a dotted key is set to. Null if nothing, or `null`.
  const Node* value_at(std::string_view dotted_key) const;

  // Its text in lower case, or else empty.
  std::string word_at(std::string_view dotted_key) const;
};

// The dotted key of `key` in the section at `path`, which is empty at the top.
std::string join_key(std::string_view path, std::string_view key);

// One YAML document. Throws InputError for bad syntax, duplicate keys or anything past the limits.
Node parse_yaml(std::string_view yaml, std::string_view source);

}  // namespace swav::config

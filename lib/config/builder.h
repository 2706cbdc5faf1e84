#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "config/duration.h"
#include "config/node.h"

namespace swav::config {

// A config that `init` is writing: proposals, each with its reason, under the user's own
// `key=value`s.
class Builder {
 public:
  explicit Builder(std::vector<std::string> arguments);

  // `yaml` is a number, or text that is YAML already.
  template <typename T>
  void set(const std::string& key, const T& yaml, std::string comment = "") {
    propose(key, fmt::to_string(yaml), std::move(comment));
  }

  void set_steps(const std::string& key, int64_t count, std::string comment = "") {
    propose(key, steps(count).text(), std::move(comment));
  }

  // A comment at the top.
  void remark(std::string_view sentence) { heading_ += fmt::format("# {}\n", sentence); }

  // What the user typed for a key. Null if nothing, or `null`.
  std::optional<std::string> given(std::string_view key) const;

  // Whether the user typed it, be it as `null`.
  bool mentions(std::string_view key) const;

  // As it now stands.
  Node node() const;

  std::string text() const;

 private:
  void propose(const std::string& key, const std::string& yaml, std::string comment);
  std::string line(const std::string& key, const std::string& text) const;

  std::vector<std::string> arguments_;
  Node own_{.kind = Node::Kind::map};  // the arguments alone
  Node proposals_{.kind = Node::Kind::map};
  std::map<std::string, std::string> comments_;
  std::string heading_;
};

}  // namespace swav::config

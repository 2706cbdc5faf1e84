#pragma once

#include <map>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "config/node.h"
#include "launch/placement.h"

namespace swav::app {

// The command line of the original main_swav.py and main_deepclusterv2.py.
class OriginalFlags {
 public:
  void add_to(CLI::App& app);

  bool are_given() const;

  // The config that they mean on `ranks` ranks, with `key=value` arguments on top.
  config::Node translate(int ranks, std::vector<std::string> overrides) const;

  // The process's environment, with --dist_url as the master where it names none.
  launch::Environment environment() const;

 private:
  std::vector<std::string> values(const std::string& flag) const;
  std::string value(const std::string& flag) const { return values(flag).back(); }
  int64_t count(const std::string& flag) const;
  std::string crops() const;

  std::map<std::string, const CLI::Option*> options_;
};

}  // namespace swav::app

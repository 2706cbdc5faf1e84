#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "config/node.h"

namespace swav::config {

// The configs that come with the program. `cifar10/swav` names configs/cifar10/swav.yaml.

std::vector<std::string> recipe_names();  // sorted

// Throws Error, naming where they belong, if the program was moved away from them.
void require_recipes();

// `folder / name` if that is a file, or else the recipe of that name.
std::optional<fs::path> find_config(const std::string& name, const fs::path& folder = {});

// A config file on top of the chain of files that its `base:` names.
Node load_file(const fs::path& file);

// Lays `layer` over `config`: sections merge key by key, and any other value replaces the old one.
void merge(Node& config, Node layer);

// Lays `key=value` arguments over `config`, in order.
void apply_overrides(Node& config, const std::vector<std::string>& arguments);

// Sets a dotted key to a YAML value; `place` is what errors about that value will name.
void set_value(Node& config, std::string_view key, std::string_view yaml, const std::string& place);

}  // namespace swav::config

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/section.h"

namespace swav::config {

// `text` as a YAML scalar that reads back as itself.
std::string quote(std::string_view text);

// A list or a map on one line. `write` gives each value's text.
std::string to_flow(const Node& node, std::string (*write)(const Node&), bool quotes_keys = false);

// The resolved config, which reads back to the same options.
std::string to_yaml(std::span<const Option> options);

// The same on one line, in braces.
std::string to_flow_yaml(std::span<const Option> options);

// The options' declarations as a Markdown table.
std::string to_markdown(std::span<const Option> options);

// The options' declarations for a terminal.
std::string to_help(std::span<const Option> options);

}  // namespace swav::config

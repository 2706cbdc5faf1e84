#include "config/render.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "config/node.h"

namespace swav::config {
namespace {

// The options nested by their dotted keys, with each value's YAML as a leaf's text.
Node nest(std::span<const Option> options) {
  Node root{.kind = Node::Kind::map};
  for (const Option& option : options) {
    if (option.is_heading || !option.is_active) continue;
    Node* section = &root;
    std::string_view key = option.key;
    for (size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.')) {
      const std::string name(key.substr(0, dot));
      if (!section->find(name)) section->children.push_back({.kind = Node::Kind::map, .key = name});
      section = section->find(name);
      key.remove_prefix(dot + 1);
    }
    section->children.push_back({Node::Kind::scalar, std::string(key), option.value});
  }
  return root;
}

std::string block(const Node& section, size_t indent) {
  std::string text;
  for (const Node& child : section.children) {
    text += fmt::format("{:{}}{}:", "", indent, child.key);
    text +=
        child.kind == Node::Kind::map ? "\n" + block(child, indent + 2) : " " + child.text + "\n";
  }
  return text;
}

std::string flow(const Node& node) {
  return node.kind == Node::Kind::map ? to_flow(node, flow) : node.text;
}

}  // namespace

std::string quote(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '.' || c == '/' || c == '-';
  };
  if (!text.empty() && text[0] != '-' && lowercase(text) != "null" &&
      std::ranges::all_of(text, is_plain)) {
    return std::string(text);
  }
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return printable(quoted) + '"';
}

std::string to_flow(const Node& node, std::string (*write)(const Node&), bool quotes_keys) {
  const bool is_map = node.kind == Node::Kind::map;
  const auto items = std::views::transform(node.children, [&](const Node& child) {
    return is_map ? (quotes_keys ? quote(child.key) : child.key) + ": " + write(child)
                  : write(child);
  });
  return fmt::format("{}{}{}", is_map ? '{' : '[', fmt::join(items, ", "), is_map ? '}' : ']');
}

std::string to_yaml(std::span<const Option> options) { return block(nest(options), 0); }

std::string to_flow_yaml(std::span<const Option> options) { return flow(nest(options)); }

std::string to_markdown(std::span<const Option> options) {
  std::string table = "| Key | Default | Takes | Meaning |\n|---|---|---|---|\n";
  for (const Option& option : options) {
    table +=
        fmt::format("| `{}`{} | `{}` | {} | {} |\n", option.key, option.is_harmless ? " *" : "",
                    option.default_value, option.accepts, option.description);
  }
  return table;
}

std::string to_help(std::span<const Option> options) {
  std::string text;
  for (const Option& option : options) {
    text += fmt::format("  {}: {}\n      {} ({})\n", option.key, option.default_value,
                        option.description, option.accepts);
  }
  return text;
}

}  // namespace swav::config

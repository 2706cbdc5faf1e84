#include "tools/starter/draft.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "config/layers.h"
#include "config/reader.h"
#include "config/render.h"
#include "dataset/tables/labels.h"
#include "image/augment.h"

namespace swav::tools {
namespace {

using config::Node;

// A path on the command line, such as `a: b`, may look like YAML.
bool is_typed_text(const Node& node) {
  return !node.text.empty() && node.text.find_first_of("{[") != 0;
}

std::string flow_text(const Node& node) {
  if (node.kind == Node::Kind::null) return "null";
  if (node.kind == Node::Kind::scalar)
    return config::Duration::parse(node.text) || dataset::number_of(node.text)
               ? node.text
               : config::quote(node.text);
  if (is_typed_text(node)) return config::quote(node.text);
  const bool is_map = node.kind == Node::Kind::map;
  std::vector<std::string> parts;
  parts.reserve(node.children.size());
  for (const Node& child : node.children)
    parts.push_back((is_map ? config::quote(child.key) + ": " : "") + flow_text(child));
  return fmt::format("{}{}{}", is_map ? '{' : '[', fmt::join(parts, ", "), is_map ? '}' : ']');
}

bool is_list_of_sections(const Node& node) {
  return node.kind == Node::Kind::list && !node.children.empty() &&
         node.children.front().kind == Node::Kind::map;
}

}  // namespace

Draft::Draft(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {
  config::apply_overrides(own_, arguments_);
}

void Draft::propose(const std::string& key, const std::string& yaml, std::string comment) {
  config::set_value(proposals_, key, yaml, "the new config");
  comments_[key] = std::move(comment);
}

std::optional<std::string> Draft::given(std::string_view key) const {
  const Node* value = own_.value_at(key);
  return value ? std::optional(value->text) : std::nullopt;
}

bool Draft::mentions(std::string_view key) const {
  const size_t dot = key.rfind('.');
  const Node* section = own_.value_at(key.substr(0, dot));
  return section && section->find(key.substr(dot + 1));
}

Node Draft::node() const {
  Node config = proposals_;
  config::apply_overrides(config, arguments_);
  return config;
}

int Draft::largest_crop() const {
  Node config = node();
  std::erase_if(config.children, [](const Node& child) { return child.key != "augment"; });
  config::Reader reader(std::move(config));
  image::AugmentOptions augment;
  read(reader.root().section("augment"), augment, reading().is_rgb());
  return augment.largest_size();
}

image::Reading Draft::reading() const {
  config::Reader reader(node());
  image::Reading found;
  found.read(reader.root().section("data"));
  return found;
}

std::string Draft::line(const std::string& key, const std::string& text) const {
  const auto comment = comments_.find(key);
  if (comment == comments_.end() || comment->second.empty() || given(key)) return text + '\n';
  return fmt::format("{:<30} # {}\n", text, comment->second);
}

std::string Draft::text() const {
  std::string text = heading_;
  for (const Node& section : node().children) {
    if (section.kind != Node::Kind::map || section.children.empty() || is_typed_text(section)) {
      text += line(section.key, fmt::format("{}: {}", section.key, flow_text(section)));
      continue;
    }
    text += section.key + ":\n";
    for (const Node& value : section.children) {
      const std::string key = config::join_key(section.key, value.key);
      if (!is_list_of_sections(value)) {
        text += line(key, fmt::format("  {}: {}", value.key, flow_text(value)));
        continue;
      }
      text += line(key, fmt::format("  {}:", value.key));
      for (const Node& item : value.children) text += fmt::format("    - {}\n", flow_text(item));
    }
  }
  return text;
}

}  // namespace swav::tools

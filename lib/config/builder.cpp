#include "config/builder.h"

#include <charconv>

#include "base/url.h"
#include "config/layers.h"
#include "config/render.h"

namespace swav::config {
namespace {

// A path on the command line, such as `a: b`, may look like YAML.
bool is_typed_text(const Node& node) {
  return !node.text.empty() && node.text.find_first_of("{[") != 0;
}

bool is_number(std::string_view text) {
  double value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value);
  return rest == text.end() && error == std::errc();
}

std::string flow_text(const Node& node) {
  if (node.kind == Node::Kind::null) return "null";
  if (node.kind == Node::Kind::scalar)
    return Duration::parse(node.text) || is_number(node.text) ? node.text : quote(node.text);
  return is_typed_text(node) ? quote(node.text) : to_flow(node, flow_text, /*quotes_keys=*/true);
}

bool is_list_of_sections(const Node& node) {
  return node.kind == Node::Kind::list && !node.children.empty() &&
         node.children.front().kind == Node::Kind::map;
}

}  // namespace

Builder::Builder(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {
  apply_overrides(own_, arguments_);
}

void Builder::propose(const std::string& key, const std::string& yaml, std::string comment) {
  set_value(proposals_, key, yaml, "the new config");
  comments_[key] = std::move(comment);
}

std::optional<std::string> Builder::given(std::string_view key) const {
  const Node* value = own_.value_at(key);
  return value ? std::optional(value->text) : std::nullopt;
}

bool Builder::mentions(std::string_view key) const {
  const size_t dot = key.rfind('.');
  const Node* section = own_.value_at(key.substr(0, dot));
  return section && section->find(key.substr(dot + 1));
}

Node Builder::node() const {
  Node config = proposals_;
  apply_overrides(config, arguments_);
  return config;
}

std::string Builder::line(const std::string& key, const std::string& text) const {
  const auto comment = comments_.find(key);
  if (comment == comments_.end() || comment->second.empty() || given(key)) return text + '\n';
  return fmt::format("{:<30} # {}\n", text, comment->second);
}

std::string Builder::text() const {
  std::string text = heading_;
  for (const Node& section : node().children) {
    if (section.kind != Node::Kind::map || section.children.empty() || is_typed_text(section)) {
      text += line(section.key, fmt::format("{}: {}", section.key, flow_text(section)));
      continue;
    }
    text += section.key + ":\n";
    for (const Node& value : section.children) {
      const std::string key = join_key(section.key, value.key);
      if (!is_list_of_sections(value)) {
        text += line(key, fmt::format("  {}: {}", value.key, flow_text(value)));
        continue;
      }
      text += line(key, fmt::format("  {}:", value.key));
      for (const Node& item : value.children) text += fmt::format("    - {}\n", flow_text(item));
    }
  }
  return without_secrets(text);
}

}  // namespace swav::config

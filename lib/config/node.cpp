#include "config/node.h"

#include <algorithm>
#include <map>
#include <sstream>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "base/error.h"
#include "base/text.h"

namespace swav::config {
namespace {

// Builds a Node from the parser's events, which lets it count what aliases would expand to.
class NodeBuilder : public YAML::EventHandler {
 public:
  NodeBuilder(std::string_view yaml, std::string_view source) : yaml_(yaml), source_(source) {}

  Node take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const std::string_view rest = yaml_.substr(std::min<size_t>(mark.pos, yaml_.size()));
    const bool spelt = rest.starts_with('~') || lowercase(rest.substr(0, 4)) == "null";
    add({.text = spelt ? "null" : "", .place = place(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                const std::string& text) override {
    add({.kind = Node::Kind::scalar, .text = text, .place = place(mark)}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw InputError("{}: this alias stands inside its own anchor; write it out", place(mark));
    }
    count(found->second, open_.size());
    add(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Node::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Node::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  std::string place(const YAML::Mark& mark) const {
    return fmt::format("{}:{}", source_, mark.line + 1);
  }

  void check_limits(const Node& node, size_t depth) const {
    if (depth > max_config_depth) {
      throw InputError("{}: nested more than {} levels deep; check the brackets and indentation",
                       node.place, max_config_depth);
    }
    if (values_ > max_config_values || bytes_ > 4 * max_config_bytes) {
      throw InputError("{}: with its aliases expanded this is over {} values or {} MiB; shorten it",
                       node.place, with_commas(max_config_values), 4 * max_config_bytes >> 20);
    }
  }

  // Accounts for a copy of `node` before it is made.
  void count(const Node& node, size_t depth) {
    ++values_;
    bytes_ += node.key.size() + node.text.size();
    check_limits(node, depth);
    for (const Node& child : node.children) count(child, depth + 1);
  }

  void open(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.emplace_back(Node{.kind = kind, .place = place(mark)}, anchor);
    check_limits(open_.back().first, open_.size());
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Node::Kind::map) node.children = pair_up(std::move(node.children));
    add(std::move(node), anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    ++values_;
    check_limits(node, open_.size());
    if (anchor != YAML::NullAnchor) {
      count(node, 0);
      anchors_[anchor] = node;
    }
    (open_.empty() ? root_ : open_.back().first.children.emplace_back()) = std::move(node);
  }

  // Turns key, value, key, value... into a map's children, and applies `<<` merges.
  static std::vector<Node> pair_up(std::vector<Node> alternating) {
    std::vector<Node> entries;
    std::vector<Node> merged;
    std::map<std::string, std::string> places;
    for (size_t i = 0; i + 1 < alternating.size(); i += 2) {
      const Node& key = alternating[i];
      Node& value = alternating[i + 1];
      if (key.kind != Node::Kind::scalar) {
        throw InputError("{}: a key must be a word; write `key: value`", key.place);
      }
      if (const auto [first, fresh] = places.emplace(key.text, key.place); !fresh) {
        throw InputError("{}: duplicate key `{}`, first at {}; keep one, or join the two sections",
                         key.place, key.text, first->second);
      }
      value.key = key.text;
      value.place = key.place;
      if (key.text == "<<" && value.kind == Node::Kind::map) {
        merged = std::move(value.children);
      } else {
        entries.push_back(std::move(value));
      }
    }
    for (Node& entry : merged) {
      if (!places.contains(entry.key)) entries.push_back(std::move(entry));
    }
    return entries;
  }

  std::string_view yaml_;
  std::string_view source_;
  std::vector<std::pair<Node, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  Node root_;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

// yaml-cpp misreads some tab-indented lines silently, and gives no cause for others.
void check_indentation(std::string_view yaml, std::string_view source) {
  std::istringstream lines{std::string(yaml)};
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::string_view content = trim(line);
    if (content.empty() || content.starts_with('#')) continue;
    const std::string_view rest = std::string_view(line).substr(line.find_first_not_of(' '));
    const bool tab = rest.starts_with('\t');
    if (tab || rest.starts_with("\xc2\xa0")) {
      throw InputError("{}:{}: indented with a {}, which YAML forbids; use spaces", source, number,
                       tab ? "tab" : "no-break space");
    }
  }
}

}  // namespace

const Node* Node::find(std::string_view child_key) const {
  if (kind != Kind::map) return nullptr;
  const auto found = std::ranges::find(children, child_key, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

Node* Node::find(std::string_view child_key) {
  return const_cast<Node*>(std::as_const(*this).find(child_key));
}

const Node* Node::value_at(std::string_view dotted_key) const {
  const size_t dot = dotted_key.find('.');
  const Node* node = find(dotted_key.substr(0, dot));
  if (node && dot != std::string_view::npos) return node->value_at(dotted_key.substr(dot + 1));
  return node && node->kind != Kind::null ? node : nullptr;
}

std::string Node::word_at(std::string_view dotted_key) const {
  const Node* value = value_at(dotted_key);
  return value ? lowercase(value->text) : "";
}

std::string join_key(std::string_view path, std::string_view key) {
  return fmt::format("{}{}{}", path, path.empty() ? "" : ".", key);
}

Node parse_yaml(std::string_view yaml, std::string_view source) {
  check_indentation(yaml, source);
  std::istringstream text{std::string(yaml)};
  try {
    YAML::Parser parser(text);
    NodeBuilder first(yaml, source);
    NodeBuilder second(yaml, source);
    parser.HandleNextDocument(first);
    parser.HandleNextDocument(second);
    if (const Node extra = second.take(); extra.kind != Node::Kind::null) {
      throw InputError("{}: a second YAML document starts here; a config is one", extra.place);
    }
    return first.take();
  } catch (const YAML::Exception& error) {
    throw InputError(
        "{}:{}: not valid YAML: {}; check the indentation, the brackets and the space after each "
        "colon",
        source, error.mark.line + 1, error.msg);
  }
}

}  // namespace swav::config

#include "config/layers.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"
#include "config/paths.h"

namespace swav::config {
namespace {

// A build links them into the program's folder, and an installation has them under its prefix.
fs::path recipe_folder() {
  std::error_code absent;
  const fs::path beside = fs::read_symlink("/proc/self/exe", absent).parent_path();
  if (fs::is_directory(beside / "recipes", absent)) return beside / "recipes";
  return beside.parent_path() / "share/swav-train/configs";
}

Node parse_file(const fs::path& file) {
  const std::string name = file.string();
  Node node = parse_yaml(decode_text(read_file(file, max_config_bytes), name), name);
  if (node.kind == Node::Kind::null) node.kind = Node::Kind::map;
  if (node.kind != Node::Kind::map) {
    throw InputError("{}: a config is made of `key: value` lines, with a space after each colon",
                     node.place);
  }
  return node;
}

Node load_chain(const fs::path& file, std::vector<fs::path>& chain) {
  Node layer = parse_file(file);
  const Node* base = layer.find("base");
  if (!base) return layer;
  chain.push_back(file);
  Node config{.kind = Node::Kind::map};
  if (base->kind != Node::Kind::null) {
    std::error_code ignored;
    const bool is_beside = fs::exists(file.parent_path() / base->text, ignored);
    const fs::path named = is_beside ? fs::path(base->text) : expand_path(base->text, *base);
    const fs::path next =
        find_config(named, file.parent_path()).value_or(file.parent_path() / named);
    if (!fs::is_regular_file(next, ignored)) {
      throw InputError(
          "{}: base must name a recipe or one file, relative to this one, and there is no file {}",
          base->place, next.string());
    }
    if (std::ranges::any_of(chain,
                            [&](auto& seen) { return fs::equivalent(seen, next, ignored); })) {
      throw InputError("{}: base leads back to {}; remove one link of that loop", base->place,
                       next.string());
    }
    if (chain.size() >= max_base_chain) {
      throw InputError("{}: base chains more than {} files; join some", base->place,
                       max_base_chain);
    }
    config = load_chain(next, chain);
  }
  std::erase_if(layer.children, [](const Node& child) { return child.key == "base"; });
  merge(config, std::move(layer));
  return config;
}

// `crops.0.size=64` changes one item of a list.
void merge_items(Node& list, Node changes) {
  for (Node& change : changes.children) {
    size_t index = 0;
    while (index < list.children.size() && std::to_string(index) != change.key) ++index;
    if (index == list.children.size()) {
      throw InputError(
          "{}: {} is a list of {} and has no item `{}`; count from 0, or give the "
          "whole list in brackets",
          change.place, list.key, index, change.key);
    }
    merge(list.children[index], std::move(change));
  }
}

// A method has keys of its own, and so has a family of backbones.
void mark_superseded(Node& section, const Node& layer) {
  if (section.key != "model" && section.key != "method") return;
  const char* key = section.key == "model" ? "arch" : "name";
  const std::string before = section.find(key) ? section.find(key)->text : "";
  if (!layer.find(key) || layer.find(key)->text == before) return;
  for (Node& child : section.children) child.superseded = child.superseded.value_or(before);
}

void set_place(Node& node, const std::string& place) {
  node.place = place;
  for (Node& child : node.children) set_place(child, place);
}

// Paths are typed bare, so what is not valid YAML is text, and what is keeps its text too.
Node parse_value(std::string_view text) {
  Node value{.kind = Node::Kind::scalar};
  try {
    if (!text.starts_with('#')) value = parse_yaml(text, "");
    if (text.starts_with('"') || text.starts_with('\'')) return value;
  } catch (const InputError&) {
    value = {.kind = Node::Kind::scalar};
  }
  value.text = text;
  return value;
}

}  // namespace

std::vector<std::string> recipe_names() {
  const fs::path folder = recipe_folder();
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::path& file : fs::recursive_directory_iterator(folder, absent)) {
    if (file.extension() == ".yaml" && file.stem() != "base")
      names.push_back(file.lexically_relative(folder).replace_extension());
  }
  std::ranges::sort(names);
  return names;
}

void require_recipes() {
  if (!recipe_names().empty()) return;
  throw Error("the recipes are not in {}; install the program, or link to it instead of copying it",
              recipe_folder().string());
}

std::optional<fs::path> find_config(const std::string& name, const fs::path& folder) {
  std::error_code absent;
  fs::path own = folder / name;
  if (fs::exists(own, absent) && !fs::is_directory(own, absent)) return own;
  if (!std::ranges::binary_search(recipe_names(), name)) return std::nullopt;
  return recipe_folder() / (name + ".yaml");
}

Node load_file(const fs::path& file) {
  std::vector<fs::path> chain;
  Node config = load_chain(file, chain);
  config.place = file.string();
  return config;
}

void merge(Node& config, Node layer) {
  if (config.kind == Node::Kind::list && layer.kind == Node::Kind::map) {
    merge_items(config, std::move(layer));
    return;
  }
  // A heading with every line under it commented out changes nothing.
  if (config.kind == Node::Kind::map && layer.kind == Node::Kind::null && layer.text.empty())
    return;
  if (config.kind != Node::Kind::map || layer.kind != Node::Kind::map) {
    config = std::move(layer);
    return;
  }
  mark_superseded(config, layer);
  for (Node& child : layer.children) {
    Node* existing = config.find(child.key);
    merge(existing ? *existing : config.children.emplace_back(), std::move(child));
  }
}

void set_value(Node& config, std::string_view key, std::string_view yaml,
               const std::string& place) {
  if (std::ranges::count(key, '.') >= static_cast<int>(max_config_depth)) {
    throw InputError("{}: the key has more than {} parts; see --help", place, max_config_depth);
  }
  Node layer = parse_value(yaml);
  for (size_t dot = 0; dot != std::string_view::npos; key = key.substr(0, dot)) {
    dot = key.rfind('.');
    layer.key = key.substr(dot + 1);
    Node parent{.kind = Node::Kind::map};
    parent.children.push_back(std::move(layer));
    layer = std::move(parent);
  }
  set_place(layer, place);
  merge(config, std::move(layer));
}

void apply_overrides(Node& config, const std::vector<std::string>& arguments) {
  for (const std::string_view argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == 0 || equals == std::string_view::npos) {
      throw InputError(
          "argument `{}` is not key=value; quote a value with spaces, as in 'train.length=5 "
          "epochs'",
          argument);
    }
    set_value(config, trim(argument.substr(0, equals)), trim(argument.substr(equals + 1)),
              fmt::format("argument `{}`", argument));
  }
}

}  // namespace swav::config

#include "config/paths.h"

#include <cstdlib>

#include "base/error.h"
#include "base/url.h"

namespace swav::config {
namespace {

constexpr std::string_view name_characters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";

struct Variable {
  std::string name;  // empty if the dollar sign starts none
  size_t end;
};

Variable variable_at(std::string_view text, size_t dollar) {
  const bool is_braced = text.substr(dollar).starts_with("${");
  const size_t begin = dollar + (is_braced ? 2 : 1);
  const size_t end = std::min(text.find_first_not_of(name_characters, begin), text.size());
  const bool is_name = end > begin && !std::isdigit(text[begin]) &&
                       (!is_braced || text.substr(end).starts_with('}'));
  if (!is_name) return {"", dollar + 1};
  return {std::string(text.substr(begin, end - begin)), end + is_braced};
}

// Such as ${NAME:-default} or $(pwd).
bool is_for_a_shell(std::string_view text) {
  return (text.starts_with("$(") && text.find(')') != std::string_view::npos) ||
         (text.starts_with("${") && text.find('}') != std::string_view::npos && text[2] != '}');
}

bool is_there(const std::string& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

std::string expand(const std::string& text, const Node& node) {
  std::string written = expand_home(text);
  if (is_there(written)) return written;
  std::string path;
  size_t done = 0;
  for (size_t dollar; (dollar = written.find('$', done)) != std::string::npos;) {
    const auto [name, end] = variable_at(written, dollar);
    path += written.substr(done, dollar - done);
    const char* value = name.empty() ? nullptr : std::getenv(name.c_str());
    const bool is_plain = name.empty() && !is_for_a_shell(written.substr(dollar));
    if (value && *value) {
      path += value;
    } else if (is_plain || node.saved_in ||
               is_there(path + written.substr(dollar, written.find('/', end) - dollar))) {
      path += written.substr(dollar, end - dollar);
    } else if (name.empty()) {
      throw InputError("{}: {} is {}, which only a shell expands; use $NAME or ${{NAME}}",
                       node.place, node.key, text);
    } else {
      throw InputError(
          "{}: {} names the variable {}, which is {}; export it, or write the path out", node.place,
          node.key, name, value ? "empty" : "not set");
    }
    done = end;
  }
  return hide_secrets(path + written.substr(done));
}

}  // namespace

fs::path expand_path(const std::string& text, const Node& node) {
  return path_in(node.saved_in.value_or(""), expand(text, node));
}

Node as_saved(Node config, const fs::path& working_directory) {
  config.saved_in = working_directory;
  for (Node& child : config.children) child = as_saved(std::move(child), working_directory);
  return config;
}

}  // namespace swav::config

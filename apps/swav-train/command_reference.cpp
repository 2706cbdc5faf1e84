#include <algorithm>
#include <map>
#include <vector>

#include <fmt/ranges.h>

#include "apps/swav-train/commands.h"

namespace swav::app {
namespace {

constexpr std::string_view preamble = R"(# Command reference

`swav-train options --commands` writes this page. Defaults are in parentheses. With no command,
`swav-train` trains a model from a [config](config.md), or resumes its run.

The exit status is 0 on success, 1 after a failure, 2 for bad usage, config or input, and 75 when a
signal or a server's outage stopped it. The same command then resumes.
)";

// The options of named groups, such as Launching, which are listed once at the end of the page.
using SharedOptions = std::map<std::string, std::vector<const CLI::Option*>>;

std::vector<const CLI::Option*> visible_options(const CLI::App& command) {
  return command.get_options([&](const CLI::Option* option) {
    return !option->get_group().empty() && option != command.get_help_ptr();
  });
}

bool is_shared(const CLI::Option* option) {
  return option->get_group() != CLI::OptionDefaults().get_group();
}

bool has_namesake(const std::vector<const CLI::Option*>& options, const CLI::Option* wanted) {
  return std::ranges::any_of(
      options, [&](const CLI::Option* option) { return option->get_name() == wanted->get_name(); });
}

// CLI11 writes a type as `INT:INT in [1 - 9]`, `TEXT:{a,b}` or `DIR`.
std::string value_name(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t brace = type.find(":{");
  return brace == std::string::npos ? type.substr(0, type.find(':')) : type.substr(brace + 1);
}

std::string spelling(const CLI::Option& option) {
  std::string value = value_name(option);
  if (option.get_positional()) {
    if (value.starts_with('{')) return value;
    return option.get_name() + (value.starts_with('[') ? " " + value : "");
  }
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return fmt::format("{}{}", fmt::join(names, ", "),
                     option.get_expected_max() > 0 ? " " + value : "");
}

std::string list_item(const CLI::Option& option) {
  if (option.get_description().empty()) return "";
  const std::string fallback = option.get_default_str();
  return fmt::format("- `{}`: {}{}\n", spelling(option), option.get_description(),
                     fallback.empty() ? "" : " (" + fallback + ")");
}

std::string anchor(const std::string& heading) {
  return CLI::detail::find_and_replace(CLI::detail::to_lower(heading), " ", "-");
}

// Links to the groups that a command takes, each with the options that it lacks.
std::string shared_links(const std::vector<const CLI::Option*>& own, const SharedOptions& shared) {
  std::vector<std::string> links;
  for (const auto& [group, options] : shared) {
    if (!std::ranges::count(own, group, &CLI::Option::get_group)) continue;
    std::vector<std::string> missing;
    for (const CLI::Option* option : options) {
      if (!has_namesake(own, option)) missing.push_back("`" + option->get_name() + "`");
    }
    links.push_back(fmt::format("[{}](#{})", group, anchor(group)));
    if (!missing.empty()) links.back() += fmt::format(" without {}", fmt::join(missing, ", "));
  }
  return links.empty() ? "" : fmt::format("- Also: {}\n", fmt::join(links, "; "));
}

std::string section(const CLI::App& command, const SharedOptions& shared) {
  const std::vector<const CLI::Option*> options = visible_options(command);
  std::string usage = command.get_parent() ? "swav-train " + command.get_name() : "swav-train";
  std::string items;
  for (const CLI::Option* option : options) {
    if (is_shared(option)) continue;
    if (option->get_positional()) {
      usage += " " + spelling(*option);
    } else if (option->get_required()) {
      usage += fmt::format(" {} {}", option->get_name(), value_name(*option));
    }
    items += list_item(*option);
  }
  return fmt::format("\n## {}\n\n`{}`\n\n{}\n\n{}{}", command.get_name(), usage,
                     command.get_description(), items, shared_links(options, shared));
}

}  // namespace

std::string command_reference(const CLI::App& app) {
  std::vector<const CLI::App*> commands = app.get_subcommands({});
  commands.insert(commands.begin(), &app);
  SharedOptions shared;
  for (const CLI::App* command : commands) {
    for (const CLI::Option* option : visible_options(*command)) {
      if (is_shared(option) && !has_namesake(shared[option->get_group()], option))
        shared[option->get_group()].push_back(option);
    }
  }
  std::string page(preamble);
  for (const CLI::App* command : commands) page += section(*command, shared);
  for (const auto& [group, options] : shared) {
    page += fmt::format("\n## {}\n\n", group);
    for (const CLI::Option* option : options) page += list_item(*option);
  }
  return page;
}

}  // namespace swav::app

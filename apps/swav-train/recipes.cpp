#include <fmt/ranges.h>

#include "apps/swav-train/commands.h"
#include "base/error.h"
#include "config/layers.h"

namespace swav::app {

void add_recipes(CLI::App& app) {
  const auto run = [](const std::string& name) {
    config::require_recipes();
    if (name.empty()) {
      fmt::print("{}\n", fmt::join(config::recipe_names(), "\n"));
    } else if (const std::optional<fs::path> file = config::find_config(name)) {
      fmt::print("# {}\n{}", file->string(), read_file(*file));
    } else {
      throw InputError("there is no recipe {}; `swav-train recipes` lists them", name);
    }
  };
  auto [command, name] =
      add_command<std::string>(app, "recipes", "List the ready configs, or print one", run);
  command.add_option("NAME", name, "It can stand for CONFIG, or for a config's base");
}

}  // namespace swav::app

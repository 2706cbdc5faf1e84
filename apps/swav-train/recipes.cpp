#include <memory>

#include <fmt/ranges.h>

#include "apps/swav-train/commands.h"
#include "base/error.h"
#include "config/layers.h"

namespace swav::app {

void add_recipes(CLI::App& app) {
  const auto name = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("recipes", "List the ready configs, or print one");
  command->add_option("NAME", *name, "It can stand for CONFIG, or for a config's base");
  command->callback([name] {
    config::require_recipes();
    if (name->empty()) {
      fmt::print("{}\n", fmt::join(config::recipe_names(), "\n"));
    } else if (const std::optional<fs::path> file = config::find_config(*name)) {
      fmt::print("# {}\n{}", file->string(), read_file(*file));
    } else {
      throw InputError("there is no recipe {}; `swav-train recipes` lists them", *name);
    }
  });
}

}  // namespace swav::app

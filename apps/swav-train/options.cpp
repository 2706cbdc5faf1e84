#include <algorithm>

#include <fmt/format.h>

#include "apps/swav-train/commands.h"
#include "config/render.h"
#include "tasks/task.h"
#include "train/settings.h"

namespace swav::app {
namespace {

constexpr std::string_view introduction = R"(# Config reference

`swav-train options --markdown` writes this page from the options' declarations.

A config is built in layers, later ones winning: the defaults below, the file named by `base:`
(relative to the file that names it, or one of `swav-train recipes`), the file itself, and
`key=value` arguments.

- Sections merge key by key; lists and other values are replaced. `augment.crops.0.size=128` changes
  one item of a list. A layer that changes `method.name` or the family of `model.arch` drops earlier
  keys that the new one lacks.
- Other relative paths are relative to the working directory, and `~` is the home folder.
- A duration carries its unit: `10 epochs`, `313 steps`, `5 minutes`, or `5epochs` on the command
  line. Clock time is allowed only for what cannot change the weights. An epoch drops its last
  partial batch.
- An item of `augment.crops` has `size` (pixels a side), `count` and `scale` (the least and the most
  of the image's area), and may override any key of `augment` but `mean`, `std` and `start_small`.
- A resumed run may freely change the keys marked *, and raise `train.length`.
- A file may be UTF-8, UTF-16 or UTF-32, with any line ends. It may have 1 MiB, 32 levels of nesting,
  100,000 values once aliases are expanded, and 32 files in its chain of bases.
)";

void print_stored_metadata() {
  fmt::print(
      "\n## Stored metadata\n\nCheckpoints and weight files record the architecture's keys, "
      "`augment.mean`, `augment.std` and the\nkeys of `data` that say how an image is read, under "
      "the last part of their names. They also have these.\n\n| Key | Type | Meaning "
      "|\n|---|---|---|\n");
  for (const auto& [name, key] : weights::declared_keys())
    fmt::print("| `{}` | {} | {} |\n", name, key.type, key.description);
}

void print_options(bool markdown) {
  const auto print = [&](std::string_view title, std::vector<config::Option> options, auto keep) {
    std::erase_if(options, std::not_fn(keep));
    if (markdown) {
      fmt::print("\n## {}\n\n{}", title, config::to_markdown(options));
    } else {
      fmt::print("{}\n{}\n", title, config::to_help(options));
    }
  };
  const auto is_methods_own = [](const config::Option& option) {
    return option.key.starts_with("method.") && option.key != "method.name";
  };
  const auto is_of = [](const model::Family& family) {
    return [&family](const config::Option& option) {
      return option.key.starts_with("model.") &&
             std::ranges::count(family.keys, option.key.substr(option.key.find('.') + 1)) > 0;
    };
  };
  if (markdown) fmt::print("{}", introduction);
  const std::string usual_method = methods::Options().name;
  print("Every method", train::declared_options(usual_method), [&](const config::Option& option) {
    return !is_methods_own(option) && !is_of(*model::family_of(""))(option);
  });
  for (const model::Family& family : model::families()) {
    const std::string& arch = family.architectures.front();
    print(fmt::format("model.arch: {} to {}", arch, family.architectures.back()),
          train::declared_options(usual_method, arch), is_of(family));
  }
  for (const std::string& name : methods::names())
    print("method.name: " + name, train::declared_options(name), is_methods_own);
  const auto is_heads_own = [&](const config::Option& option) {
    return is_methods_own(option) && option.key != "method.head" &&
           option.key != "method.label_share";
  };
  for (const tasks::Task& task : tasks::all()) {
    // The default task's options are shown with the method's.
    if (!task.read || task.heads.front() == tasks::default_head) continue;
    for (const std::string& head : task.heads) {
      print("method.head: " + head,
            train::declared_options("supervised", model::Options().arch, head), is_heads_own);
    }
  }
  if (markdown) print_stored_metadata();
}

}  // namespace

void add_options(CLI::App& app) {
  CLI::App* command = app.add_subcommand("options", "List every config key with its default");
  CLI::Option* markdown = command->add_flag("--markdown", "Write the config reference");
  const CLI::Option* commands =
      command->add_flag("--commands", "Write the command reference")->excludes(markdown);
  command->callback([&app, markdown, commands] {
    if (commands->count() > 0) {
      fmt::print("{}", command_reference(app));
    } else {
      print_options(markdown->count() > 0);
    }
  });
}

}  // namespace swav::app

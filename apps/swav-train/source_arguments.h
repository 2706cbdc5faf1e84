#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "apps/swav-train/arguments.h"
#include "score/score.h"

// Arguments of the subcommands that apply a trained model.
namespace swav::app {

constexpr const char* source_help = "A run folder, a checkpoint, a weight file or hf:OWNER/NAME";

// A flag that takes one of `words`, which name the enumeration's values in order.
template <typename Enum>
CLI::Option* add_choice(CLI::App& command, const std::string& name, Enum& field,
                        const std::vector<std::string>& words, const std::string& description) {
  const auto choose = [&field, words](const std::string& word) {
    field = static_cast<Enum>(std::ranges::find(words, word) - words.begin());
  };
  return command.add_option_function<std::string>(name, choose, description)
      ->check(CLI::IsMember(words))
      ->default_str(words.at(static_cast<size_t>(field)));
}

// --image-size and its companions.
void add_overrides(CLI::App& command, model::Overrides& overrides);

CLI::Option* add_normal(CLI::App& command, std::string& name);

// --test and its companions.
CLI::Option* add_test_set(CLI::App& command, commands::ScoreRequest& request,
                          const std::string& description);

// --device and its companions.
struct DeviceArguments {
  device::Options options{.precision = device::Precision::fp32, .tf32 = false};
  bool has_precision = false;  // from the command line

  void add_to(CLI::App& command);
};

// SOURCE, and the options for applying it.
struct SourceArguments {
  fs::path source;
  model::Overrides overrides;
  DeviceArguments device;
  std::optional<int> batch_size;
  LaunchArguments launch;

  void add_to(CLI::App& command);

  // Loads the model and runs `work` on every rank.
  void run(const std::function<void(const eval::Extractor&)>& work) const;
};

}  // namespace swav::app

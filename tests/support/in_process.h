#pragma once

#include "config/layers.h"
#include "distributed/world.h"
#include "tests/support/tiny_run.h"
#include "train/loop.h"

// Training in the test's own process, since no config can name the stand-in device or other bodies.
namespace swav::test {

// `command` is the program, a config, and `key=value`s.
inline train::Settings settings_of(const Arguments& command) {
  config::Node node = config::load_file(command.at(1));
  config::apply_overrides(node, {command.begin() + 2, command.end()});
  return train::read_settings(std::move(node));
}

inline void train_on(at::Device device, const Arguments& command) {
  train::train(settings_of(command), {}, dist::World({}, {}, device), device);
}

// Returns the run folder.
inline fs::path train_on(at::Device device, const TinyRun& tiny, const std::string& output,
                         const Arguments& extra) {
  train_on(device, tiny.command(output, extra));
  return tiny / output;
}

}  // namespace swav::test

#include "dataset/shapes.h"

#include "apps/swav-train/commands.h"
#include "base/log.h"
#include "base/text.h"

namespace swav::app {

void add_shapes(CLI::App& app) {
  struct Arguments : dataset::ShapeSet {
    fs::path folder;
  };
  const auto run = [](const Arguments& set) {
    dataset::write_shapes(set.folder, set);
    log::info("wrote {} to {}", count_of(set.train + set.test, "image"), set.folder.string());
  };
  auto [command, set] = add_command<Arguments>(
      app, "shapes", "Generate the demo's labelled images, to try things on", run);
  add_output(command, set.folder, "DIR", "Gets train/ and test/");
  add_number(command, "--train", set.train, 1, 10'000'000, "Training images");
  add_number(command, "--test", set.test, 1, 10'000'000, "Test images");
  add_number(command, "--size", set.size, 1, 4096, "Pixels a side");
}

}  // namespace swav::app

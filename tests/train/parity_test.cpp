#include <cmath>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "formats/safetensors.h"
#include "model/head.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

// Float32 rounding alone gives up to 3e-4 and 2e-3.
constexpr double max_loss_error = 2e-3;
constexpr double max_update_error = 1e-2;

Arguments words_of(const char* variable) {
  const char* text = std::getenv(variable);
  std::istringstream words(text ? text : "");
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<double> recorded_losses(const fs::path& file) {
  std::istringstream text(read_file(file));
  std::vector<double> losses;
  char separator = 0;
  for (double loss = 0; text >> separator >> loss;) losses.push_back(loss);
  return losses;
}

formats::Tensors read_weights(const fs::path& file) {
  formats::Tensors tensors = formats::SafetensorsFile(file).read_all();
  for (auto& [name, tensor] : tensors) {
    if (name.starts_with("prototypes")) tensor = model::unit_length(tensor);
  }
  return tensors;
}

// The distance from the recorded weights, as a share of how far those moved.
double update_error(const fs::path& recording, const fs::path& result, bool of_statistics) {
  const formats::Tensors first = read_weights(recording / "init.safetensors");
  const formats::Tensors got = read_weights(result);
  double error = 0;
  double update = 0;
  for (const auto& [name, want] : read_weights(recording / "final.safetensors")) {
    if (!want.is_floating_point() || (name.find("running_") != std::string::npos) != of_statistics)
      continue;
    error += got.at(name).sub(want).square().sum().item<double>();
    update += first.at(name).sub(want).square().sum().item<double>();
  }
  return std::sqrt(error / update);
}

// SWAV_TEST_LAUNCH is a launcher to run it under, and SWAV_TEST_ARGS holds further arguments.
void replay(const std::string& name, const Arguments& extra) {
  const fs::path recording = source_dir() / "tests/fixtures/parity" / name;
  const Scratch scratch;
  const Arguments arguments = {recording / "config.yaml", "output=" + (scratch / "run").string(),
                               "data.path=" + (recording.parent_path() / "images").string(),
                               "model.init=" + (recording / "init.safetensors").string(),
                               "tf32=false"};
  const Outcome trained = run(words_of("SWAV_TEST_LAUNCH") +
                              swav_train(arguments + extra + words_of("SWAV_TEST_ARGS")));
  CAPTURE(name, trained.err);
  REQUIRE(trained.status == 0);
  const fs::path result = scratch / "final.safetensors";
  REQUIRE(run(swav_train({"export", scratch / "run", "-o", result, "--with-head"})).status == 0);

  CHECK(largest_difference(column(scratch / "run", "loss"),
                           recorded_losses(recording / "losses.json")) < max_loss_error);
  CHECK(update_error(recording, result, false) < max_update_error);
  CHECK(update_error(recording, result, true) < max_update_error);
}

}  // namespace

TEST_CASE("parity with the reference implementations") {
  replay(GENERATE("swav", "swav_queue", "deepcluster_v2", "simclr"), {});
}

TEST_CASE("the recorded runs hold on two ranks") {
  replay(GENERATE("swav", "swav_queue", "deepcluster_v2", "simclr"), {"--nproc", "2"});
}

TEST_CASE("the recorded runs hold on four ranks") {
  replay(GENERATE("swav", "swav_queue", "deepcluster_v2", "simclr"), {"--nproc", "4"});
}

TEST_CASE("the recorded runs hold with the twins") { replay("swav_queue", {"kernels=twins"}); }

}  // namespace swav::test

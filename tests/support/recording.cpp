#include "tests/support/recording.h"

#include <cmath>
#include <sstream>

#include <catch2/catch_test_macros.hpp>

#include "formats/safetensors.h"
#include "model/head.h"

namespace swav::test {
namespace {

// Float32 rounding alone gives up to 3e-4 and 2e-3.
constexpr double max_loss_error = 2e-3;
constexpr double max_update_error = 1e-2;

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
    if (name.starts_with("prototypes")) tensor = nn::unit_length(tensor);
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

}  // namespace

Arguments Recording::command(const Arguments& extra) const {
  return swav_train(Arguments{folder_ / "config.yaml", "output=" + (scratch_ / "run").string(),
                              "data.path=" + (folder_.parent_path() / "images").string(),
                              "model.init=" + (folder_ / "init.safetensors").string(),
                              "tf32=false"} +
                    extra);
}

void Recording::check_run() const {
  const fs::path result = scratch_ / "final.safetensors";
  REQUIRE(run(swav_train({"export", scratch_ / "run", "-o", result, "--with-head"})).status == 0);
  CHECK(largest_difference(column(scratch_ / "run", "loss"),
                           recorded_losses(folder_ / "losses.json")) < max_loss_error);
  CHECK(update_error(folder_, result, false) < max_update_error);
  CHECK(update_error(folder_, result, true) < max_update_error);
}

}  // namespace swav::test

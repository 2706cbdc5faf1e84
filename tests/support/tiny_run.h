#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/tensors.h"
#include "tests/support/process.h"

namespace swav::test {

// The numbers of one line of metrics.jsonl. A warning's name is a key with the value 1.
using MetricsLine = std::map<std::string, double>;

// Throws if a line is torn.
std::vector<MetricsLine> read_metrics(const fs::path& run);

// That field of every line that has it.
std::vector<double> column(const fs::path& run, const std::string& field);

// A number in a line of JSON. Throws if it is not there.
double json_number(const std::string& json, const std::string& field);

// Every tensor of the latest checkpoint.
formats::Tensors final_state(const fs::path& run);

// Likewise of the best.
formats::Tensors best_state(const fs::path& run);

// The largest difference. A NaN, or another length, name or shape, gives infinity.
double largest_difference(const std::vector<double>& a, const std::vector<double>& b);
double largest_difference(const formats::Tensors& a, const formats::Tensors& b);

// Runs of tests/fixtures/tiny.yaml on 50 generated images (4 steps an epoch), in a scratch folder.
class TinyRun {
 public:
  explicit TinyRun(int64_t image_count = 50);

  const Scratch& scratch() const { return scratch_; }
  fs::path images() const { return scratch_ / "shapes/train"; }
  fs::path test_images() const { return scratch_ / "shapes/test"; }
  fs::path operator/(const fs::path& name) const { return scratch_ / name; }

  // The command that trains into the folder `output` of the scratch folder.
  Arguments command(const std::string& output, const Arguments& extra = {}) const;

  Outcome attempt(const std::string& output, const Arguments& extra = {}) const;

  // Returns the run folder. Throws, with what was printed, unless the exit status is 0.
  fs::path train(const std::string& output, const Arguments& extra = {}) const;

  // The argument that turns monitor.knn on.
  std::string knn(const std::string& every) const;

  // The arguments that make a supervised run validate on the test images, and on 40 pairs of them.
  Arguments validation() const;

 private:
  Scratch scratch_;
};

// Every registered method, and `arcface` for the supervised one with a sampled margin head.
std::vector<std::string> method_variants();

// The arguments that make the tiny config train with one of those.
Arguments tiny_method(const std::string& name);

// Those, and then `vit`, `bands` and `bf16`, which take other paths through the model and the
// loader.
std::vector<std::string> run_variants();
Arguments tiny_variant(const std::string& name);

}  // namespace swav::test

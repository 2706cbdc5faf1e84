#include "tests/support/tiny_run.h"

#include <cmath>
#include <limits>
#include <sstream>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/format.h"
#include "dataset/image_set.h"
#include "dataset/shapes.h"
#include "methods/registry.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

}  // namespace

std::vector<MetricsLine> read_metrics(const fs::path& run) {
  std::vector<MetricsLine> lines;
  std::istringstream text(read_file(run / "metrics.jsonl"));
  for (std::string line; std::getline(text, line);) {
    MetricsLine& numbers = lines.emplace_back();
    const nlohmann::json object = nlohmann::json::parse(line);
    for (const auto& [name, value] : object.items()) {
      if (value.is_number()) numbers[name] = value;
      if (name == "warning") numbers[value] = 1;
    }
  }
  return lines;
}

std::vector<double> column(const fs::path& run, const std::string& field) {
  std::vector<double> values;
  for (const MetricsLine& line : read_metrics(run)) {
    if (line.contains(field)) values.push_back(line.at(field));
  }
  return values;
}

double json_number(const std::string& json, const std::string& field) {
  return nlohmann::json::parse(json).at(field);
}

formats::Tensors final_state(const fs::path& run) {
  const int64_t step = checkpoint::saved_steps(run).at(0);
  return formats::SafetensorsFile(checkpoint::checkpoint_path(run, step)).read_all();
}

formats::Tensors best_state(const fs::path& run) {
  return formats::SafetensorsFile(checkpoint::best_path(run)).read_all();
}

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  if (a.empty() || a.size() != b.size()) return infinity;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i] - b[i])) return infinity;
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

double largest_difference(const formats::Tensors& a, const formats::Tensors& b) {
  if (a.empty() || a.size() != b.size()) return infinity;
  double largest = 0;
  for (const auto& [name, tensor] : a) {
    largest = std::max(largest, b.contains(name) ? max_error(tensor, b.at(name)) : infinity);
  }
  return largest;
}

TinyRun::TinyRun(int64_t image_count) {
  dataset::write_shapes(scratch_ / "shapes",
                        {.train = image_count, .test = std::max<int64_t>(image_count / 4, 24)});
}

Arguments TinyRun::command(const std::string& output, const Arguments& extra) const {
  return swav_train(Arguments{source_dir() / "tests/fixtures/tiny.yaml",
                              "data.path=" + images().string(),
                              "output=" + (scratch_ / output).string()} +
                    extra);
}

Outcome TinyRun::attempt(const std::string& output, const Arguments& extra) const {
  return run(command(output, extra));
}

fs::path TinyRun::train(const std::string& output, const Arguments& extra) const {
  const Outcome outcome = attempt(output, extra);
  if (outcome.status != 0) throw Error("exit status {}:\n{}", outcome.status, outcome.err);
  return scratch_ / output;
}

std::string TinyRun::knn(const std::string& every) const {
  return fmt::format("monitor.knn={{train: {}, test: {}, every: {}}}", images().string(),
                     test_images().string(), every);
}

Arguments TinyRun::validation() const {
  const dataset::ImageSet set = dataset::ImageSet::open_labelled(test_images());
  std::string lines;
  for (int64_t pair = 0; pair < 40; ++pair) {
    const int64_t first = pair % set.size();
    const int64_t second = (first + 1 + pair / set.size()) % set.size();
    lines += fmt::format("{},{},{:d}\n", set.file(first).string(), set.file(second).string(),
                         set.label(first) == set.label(second));
  }
  return {"method.validation=" + test_images().string(), "method.false_accept_rate=0.1",
          "method.pairs=" + scratch_.write("pairs.csv", lines).string()};
}

std::vector<std::string> method_variants() {
  std::vector<std::string> all = methods::names();
  all.emplace_back("arcface");
  return all;
}

Arguments tiny_method(const std::string& name) {
  if (name == "arcface")
    return {"method={name: supervised, head: arcface, scale: 8, sample_classes: 0.9}"};
  if (name == "deepcluster_v2") return {"method.name=" + name, "method.prototypes=[6, 4, 5]"};
  if (name == "distill") {
    return {"method={name: distill, teacher_size: 16, target_dim: 8}",
            "method.teacher=" + (source_dir() / "tests/fixtures/released/1-swav").string()};
  }
  return {"method.name=" + name};
}

std::vector<std::string> run_variants() {
  return method_variants() + Arguments{"vit", "bands", "bf16"};
}

Arguments tiny_variant(const std::string& name) {
  if (name == "vit") {
    return {
        "model={arch: vit_tiny, embed_dim: 8, heads: 2, depth: 4, patch_size: 4, position_grid: 3, "
        "registers: 1, layer_scale: true}"};
  }
  if (name == "bands")
    return {"data={channels: [2, 0], band_mean: [120, 110], band_std: [60, 70]}"};
  return name == "bf16" ? Arguments{"precision=bf16"} : tiny_method(name);
}

}  // namespace swav::test

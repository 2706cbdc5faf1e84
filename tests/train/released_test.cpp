#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "model/spec.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_run.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;

// Each fixture is a run of 8 steps that has lost its last checkpoint. Add to them when the format
// changes, and never write them again.
TEST_CASE("run folders of every released format resume whole, and export") {
  const fs::path fixtures = source_dir() / "tests/fixtures/released";
  const fs::path released =
      fixtures / GENERATE("1-swav", "1-deepcluster_v2", "1-supervised", "1-muon", "1-distill");
  const Scratch scratch;
  fs::copy(released, scratch / "run", fs::copy_options::recursive);
  CHECK(run(swav_train({"export", scratch / "run", "-o", scratch / "backbone.pth"})).status == 0);

  // Their configs name the images from that folder.
  const Outcome resumed =
      run(Arguments{"env", "-C", fixtures} +
          swav_train({released / "config.yaml", "output=" + (scratch / "run").string()}));
  CAPTURE(released, resumed.err);
  REQUIRE(resumed.status == 0);
  CHECK_THAT(resumed.err, ContainsSubstring("step-00000005") && !ContainsSubstring("afresh"));
  CHECK(largest_difference(column(scratch / "run", "loss"), column(released, "loss")) < 1e-3);
}

// The images are oblong, and some are transparent or deep.
TEST_CASE("a released classifier gives the features that it gave, and so do its exports") {
  const fs::path fixtures = source_dir() / "tests/fixtures/released";
  const at::Tensor expected = read_npy(fixtures / "1-classifier.npy", 12, 16);
  const Scratch scratch;
  const fs::path released = fixtures / "1-classifier.safetensors";
  REQUIRE(run(swav_train({"export", released, "-o", scratch / "again.pth"})).status == 0);
  for (const fs::path& source : {released, scratch / "again.pth"}) {
    REQUIRE(run(swav_train({"embed", source, fixtures / "oblong", "-o", scratch / "out"}),
                {"SWAV_FEATURES=" + (scratch / "cache").string()})
                .status == 0);
    CHECK(read_npy(scratch / "out/features.npy", 12, 16).allclose(expected, 1e-4, 1e-4));
  }
}

TEST_CASE("every key of the stored metadata is declared, in released files and in new ones") {
  const TinyRun tiny;
  std::vector<fs::path> sources;
  for (const fs::path& released :
       fs::directory_iterator(source_dir() / "tests/fixtures/released")) {
    if (released.extension() == ".safetensors" || fs::exists(released / "checkpoints"))
      sources.push_back(released);
  }
  for (const std::string& name : task_variants())
    sources.push_back(
        tiny.train(name, TinyTask(tiny, name).arguments + Arguments{"train.length=1step"}));
  for (const char* name : {"arcface", "distill", "vit", "bands"})
    sources.push_back(tiny.train(name, tiny_variant(name) + Arguments{"train.length=1step"}));

  std::set<std::string> known;
  for (const auto& [name, declaration] : weights::declared_keys()) known.insert(name);
  for (const std::string& key : model::stored_config_keys())
    known.insert(key.substr(key.find('.') + 1));
  for (const fs::path& source : sources) {
    for (const auto& [key, value] : model::read_weights(source).metadata) {
      CAPTURE(source, key);
      CHECK(known.contains(key.substr(0, key.find('.'))));
    }
  }
}

}  // namespace swav::test

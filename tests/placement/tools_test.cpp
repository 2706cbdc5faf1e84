#include <catch2/catch_test_macros.hpp>

#include "methods/registry.h"
#include "tests/placement/stand_in.h"
#include "tests/support/tiny_run.h"
#include "tools/curate/curate.h"
#include "tools/fit.h"
#include "tools/predict.h"
#include "tools/search.h"

namespace swav::test {

TEST_CASE("fit, predict, search and curate work on the device") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const dist::World world;
  const auto answers_on = [&](at::Device device, const fs::path& out) {
    setenv("SWAV_FEATURES", (out / "cache").c_str(), /*overwrite=*/1);
    const device::Hardware hardware{.device = device};
    const auto load = [&](const fs::path& file) {
      return model::load_model(model::read_weights(file), {}, methods::head_recognisers(), device);
    };
    const std::string expected =
        tools::fit({load(source), hardware, world, 16}, tiny.images(), out / "model", false);
    const model::Model model = load(out / "model");
    const eval::Extractor extractor{model, hardware, world, 16};
    tools::predict({tiny.images(), out}, extractor);
    tools::curate({tiny.images(), out, 5}, extractor);
    const fs::path like = dataset::ImageSet::open(tiny.images()).file(0);
    return std::vector{expected, read_file(out / "selected.csv"),
                       tools::search({tiny.images(), like, 1}, extractor),
                       std::to_string(occurrences(read_file(out / "predictions.csv"), "\n"))};
  };
  CHECK(answers_on(stand_in(), tiny / "device") == answers_on(at::kCPU, tiny / "host"));
}

}  // namespace swav::test

#include "tests/commands/commands.h"

#include <ranges>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "curate/curate.h"
#include "embed/embed.h"
#include "embed/search.h"
#include "fit/fit.h"
#include "image/decode.h"
#include "image/drawing.h"
#include "predict/predict.h"
#include "report/report.h"
#include "score/score.h"
#include "tasks/task.h"
#include "tests/placement/stand_in.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {

TEST_CASE("the commands give the CPU's results on the device") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run", tiny_variant(GENERATE("swav", "vit")));
  const dist::World world;
  const auto answers_on = [&](at::Device device, const fs::path& out) {
    setenv("SWAV_FEATURES", (out / "cache").c_str(), /*overwrite=*/1);
    const device::Hardware hardware =
        device::set_up({.precision = device::Precision::fp32}, device, 1);
    const auto load = [&](const fs::path& file) {
      return model::load_model(model::read_weights(file), {}, tasks::recognise_head, device);
    };
    const std::string expected =
        commands::fit({tiny.images(), out / "model"}, {load(source), hardware, world, 16});
    const model::Model model = load(out / "model");
    const eval::Extractor extractor{model, hardware, world, 16};
    commands::predict({tiny.images(), out}, extractor);
    commands::curate({tiny.images(), out, 5}, extractor);
    commands::embed({tiny.images(), out}, extractor);
    const std::string page = read_file(report::write_report({source}, hardware));
    const fs::path like = dataset::ImageSet::open(tiny.images()).file(0);
    return std::vector{
        expected,
        read_file(out / "selected.csv"),
        std::to_string(fs::file_size(out / "features.npy")),
        std::to_string(occurrences(page, "<img")),
        commands::score({.train = tiny.images(), .test = tiny.test_images()}, extractor),
        commands::search({tiny.images(), like, 1}, extractor),
        std::to_string(occurrences(read_file(out / "predictions.csv"), "\n"))};
  };
  CHECK(answers_on(stand_in(), tiny / "device") == answers_on(at::kCPU, tiny / "host"));
}

TEST_CASE("the heads on patches are fitted and applied on the device") {
  const bool is_for_anomalies = GENERATE(false, true);
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const dist::World world;
  const auto scores_on = [&](at::Device device, const fs::path& out) {
    const device::Hardware hardware =
        device::set_up({.precision = device::Precision::fp32}, device, 1);
    const auto load = [&](const fs::path& file) {
      return model::load_model(model::read_weights(file), {}, tasks::recognise_head, device);
    };
    commands::fit({.images = tiny.images(),
                   .file = out / "model",
                   .pooling = commands::FitRequest::Pooling::patches,
                   .is_for_anomalies = is_for_anomalies},
                  {load(source), hardware, world, 16});
    commands::predict(
        {.images = tiny.test_images(), .folder = out, .shows_evidence = !is_for_anomalies},
        {load(out / "model"), hardware, world, 16});
    std::vector<double> scores;
    for (const dataset::Fields& row : rows_of(out / "predictions.csv") | std::views::drop(1))
      scores.push_back(std::stod(row.at(2)));
    return scores;
  };
  CHECK(largest_difference(scores_on(stand_in(), tiny / "device"),
                           scores_on(at::kCPU, tiny / "host")) < 0.05);
}

TEST_CASE("a dense head takes images of equal size in batches, and keeps their order") {
  const std::string name = GENERATE("light", "ssd", "anchor_free");
  const int workers = GENERATE(0, 3);
  CAPTURE(name, workers);
  const TinyRun tiny;
  const fs::path source =
      tiny.train("run", TinyTask(tiny, name).arguments + Arguments{"train.length=2steps"});
  const dataset::ImageSet shapes = dataset::ImageSet::open(tiny.images());
  for (int i = 0; i < 30; ++i) {
    const image::Image picture = image::decode(read_file(shapes.file(i)));
    const std::string bytes = image::encode(image::shrunk(picture, i % 3 == 0 ? 12 : 32), ".png");
    tiny.scratch().write(fmt::format("mixed/{:02}.png", i), i == 7 ? bytes.substr(0, 60) : bytes);
  }
  const dist::World world;
  const auto predict_on = [&](at::Device device, const fs::path& out, int64_t batch) {
    const model::Model model =
        model::load_model(model::read_weights(source), {}, tasks::recognise_head, device);
    take_launches();
    commands::predict({tiny / "mixed", out},
                      {model, {.device = device, .workers = workers}, world, batch});
    return take_launches()["convolution"];
  };
  predict_on(at::kCPU, tiny / "host", 16);
  CHECK(5 * predict_on(stand_in(), tiny / "device", 16) < predict_on(stand_in(), tiny / "one", 1));

  std::istringstream got(read_file(tiny / "device/predictions.csv"));
  std::istringstream want(read_file(tiny / "host/predictions.csv"));
  int rows = 0;
  for (std::string ours, theirs; std::getline(want, theirs) && std::getline(got, ours); ++rows) {
    const size_t last = theirs.rfind(',') + 1;
    CHECK(ours.substr(0, last) == theirs.substr(0, last));
    if (rows > 0)
      CHECK(std::abs(std::stod(ours.substr(last)) - std::stod(theirs.substr(last))) < 1e-4);
  }
  CHECK(rows == 1 + 29);
  if (name == "light")
    CHECK(read_file(tiny / "device/masks/29.png") == read_file(tiny / "host/masks/29.png"));
}

}  // namespace swav::test

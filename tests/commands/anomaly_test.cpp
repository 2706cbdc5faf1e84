// fit --anomaly, and what predict and eval make of its detector.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include "model/spec.h"
#include "tests/commands/parts.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// A category of MVTec AD, in which every folder numbers its images from 0.
fs::path write_category(const TinyRun& tiny, int good_in_training, int good_in_test) {
  const auto write = [&](std::string_view folder, int number, const std::string& bytes,
                         std::string_view suffix = "") {
    tiny.scratch().write(fmt::format("parts/{}/{:03}{}.png", folder, number, suffix), bytes);
  };
  for (int i = 0; i < good_in_training; ++i) write("train/good", i, Part{i}.png());
  for (int i = 0; i < good_in_test; ++i) write("test/good", i, Part{1000 + i}.png());
  for (int i = 0; i < 10; ++i) {
    const Part part = Part{2000 + i}.with_defect();
    write("test/spot", i, part.png());
    write("ground_truth/spot", i, part.mask(), "_mask");
  }
  return tiny / "parts";
}

nlohmann::json printed_json(const Arguments& arguments) {
  return nlohmann::json::parse(succeed(arguments + Arguments{"--json"}).out);
}

}  // namespace

TEST_CASE("an anomaly detector keeps its false-alarm rate, and eval reads MVTec's layout") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 150, 200);
  const fs::path backbone = small_backbone(tiny);
  const fs::path file = tiny / "detector.safetensors";
  const Arguments fit = {"fit", backbone, parts, "-o", file, "--anomaly"};
  const nlohmann::json fitted = printed_json(fit);
  CHECK(fitted["train_images"] == 150);
  CHECK(fitted["expected_false_alarm_rate"] == 5);
  CHECK(model::read_weights(file).extent("bank.weight", 2, 0) == 8192);

  const nlohmann::json scores = printed_json({"eval", file, "--test", parts});
  CAPTURE(scores.dump());
  CHECK(scores["images"] == 210);
  CHECK(scores["auroc"] > 99);
  CHECK(scores["pixel_auroc"] > 95);
  CHECK(scores["recall/spot"] == 100);
  CHECK(scores["false_alarm_rate"] < 12);
  CHECK(printed_json({"eval", file, "--test", parts / "test", "--nproc", "2"}) == scores);

  succeed(fit + Arguments{"--false-alarm-rate", "0.4"});
  const double rate = printed_json({"eval", file, "--test", parts})["false_alarm_rate"];
  CHECK((rate > 20 && rate < 55));
}

TEST_CASE("an anomaly detector neither learns from a test split nor scores its masks") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 10, 10);
  // As in MVTec AD 2.
  fs::rename(parts / "test", parts / "test_public");
  fs::rename(parts / "ground_truth", parts / "test_public/ground_truth");
  const fs::path file = tiny / "detector.safetensors";
  const Arguments fit = {"fit", small_backbone(tiny), "-o", file, "--anomaly"};
  CHECK_THAT(refuse(fit + Arguments{parts}), ContainsSubstring("parts/train`"));
  succeed(fit + Arguments{parts / "train"});
  const nlohmann::json scores = printed_json({"eval", file, "--test", parts / "test_public"});
  CHECK(scores["anomalies"] == 10);
  CHECK(scores["pixel_auroc"] > 90);
}

TEST_CASE("fit says when a new lot will raise more false alarms") {
  const TinyRun tiny;
  // Each lot has a colour cast of its own.
  const auto write = [&](std::string_view folder, int seed, int lot) {
    Part part{seed};
    Random random(lot, Purpose::sampling);
    for (int& level : part.cast) level = static_cast<int>(random.below(49)) - 24;
    tiny.scratch().write(fmt::format("{}/{:04}.png", folder, seed), part.png());
  };
  for (int i = 0; i < 120; ++i) write("lots/train/good", i, i / 10);
  for (int i = 1000; i < 1200; ++i) write("lots/test/good", i, i);
  tiny.scratch().write("lots/test/spot/0.png", Part{2000}.with_defect().png());
  const fs::path file = tiny / "detector.safetensors";
  const Arguments fit = {"fit", small_backbone(tiny), "-o", file, "--anomaly"};
  CHECK_THAT(succeed(fit + Arguments{tiny / "lots"}).out, ContainsSubstring("a new lot may raise"));
  CHECK(printed_json(fit + Arguments{tiny / "lots"})["new_lot_false_alarm_rate"] > 10);
  CHECK(printed_json({"eval", file, "--test", tiny / "lots"})["false_alarm_rate"] > 10);

  CHECK_THAT(succeed(fit + Arguments{write_category(tiny, 120, 0)}).out,
             !ContainsSubstring("new lot"));
}

TEST_CASE(
    "with a ViT, an anomaly detector joins all four stages, and a classifier tries two as well") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 40, 20);
  const fs::path backbone =
      tiny.train("vit", Arguments{"train.length=1step", "optim.lr=0",
                                  "augment.crops=[{size: 64, count: 2}]", "method.queue_length=0"} +
                            tiny_variant("vit"));
  const fs::path file = tiny / "detector.safetensors";
  CHECK_THAT(succeed({"fit", backbone, parts, "-o", file, "--anomaly"}).err,
             ContainsSubstring("by stages 1 to 4"));
  const nlohmann::json scores = printed_json({"eval", file, "--test", parts});
  CHECK(scores["auroc"] > 99);
  CHECK(scores["false_alarm_rate"] < 25);

  const fs::path classifier = tiny / "classifier.safetensors";
  CHECK_THAT(
      succeed({"fit", backbone, parts / "test", "-o", classifier, "--pooling", "patches"}).err,
      ContainsSubstring("scores of stages 1 to 4") &&
          ContainsSubstring("scores of stages 3 and 4"));
  CHECK(printed_json({"eval", classifier, "--test", parts / "test"})["classifier_top1"] > 90);
}

TEST_CASE("a heat map has its image's size, agrees with the verdict, and finds a corner") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 40, 20);
  const Part corner{.seed = 3000, .defect = std::array{90, 0}};
  tiny.scratch().write("parts/test/spot/a #1?<b>.png", corner.png());
  const fs::path file = tiny / "detector.safetensors";
  succeed({"fit", small_backbone(tiny), parts / "train/good", "-o", file, "--anomaly"});
  const fs::path out = tiny / "out";
  succeed({"predict", file, parts / "test", "-o", out});
  succeed({"predict", file, parts / "test", "-o", out});

  const image::Raster heat = read_heat(out / "heatmaps/a #1?<b>.png");
  REQUIRE(std::pair(heat.width, heat.height) == std::pair(96, 48));
  CHECK(is_hottest_on_defect(heat, corner));
  const std::vector<dataset::Fields> rows = rows_of(out / "predictions.csv");
  REQUIRE(rows.size() == 32);
  CHECK(rows[0] == dataset::Fields{"path", "class", "score"});
  int false_alarms = 0;
  for (const dataset::Fields& row : std::span(rows).subspan(1, 20)) {
    CHECK(row[1] == (std::stod(row[2]) > 1 ? "anomaly" : "normal"));
    false_alarms += row[1] == "anomaly";
    const std::string name = fs::path(row[0]).filename();
    const fs::path own = fs::exists(out / "heatmaps" / name) ? name : "good/" + name;
    const float most = std::ranges::max(read_heat(out / "heatmaps" / own).values);
    CHECK(std::abs(most / image::heat_threshold - std::stod(row[2])) < 0.1);
    if (row[1] == "normal") CHECK(most <= image::heat_threshold);
  }

  const std::string page = read_file(out / "predictions.html");
  CHECK_THAT(page, ContainsSubstring(fmt::format(
                       "At 1.000, it misses 0 of 11 anomalous images, and raises {} false alarm",
                       false_alarms)));
  CHECK_THAT(page,
             ContainsSubstring("At 0.000, it misses 0 of 11 anomalous images, and raises 20"));
  CHECK_THAT(page, ContainsSubstring(R"(href="overlays/a%20%231%3F%3Cb%3E.jpg")") &&
                       !ContainsSubstring("<b>"));
  CHECK(occurrences(page, R"(href="truth/spot/)") == 10);
  CHECK(page.find("labelled good") < page.find("labelled spot"));
}

TEST_CASE("with tiles, the false-alarm rate is that of whole files") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 60, 60);
  const fs::path file = tiny / "detector.safetensors";
  succeed({"fit", small_backbone(tiny), parts, "-o", file, "--anomaly", "--tile", "24",
           "--image-size", "24", "--false-alarm-rate", "0.15"});
  const nlohmann::json scores = printed_json({"eval", file, "--test", parts});
  CAPTURE(scores.dump());
  CHECK(scores["images"] == 70);
  CHECK(scores["false_alarm_rate"] < 35);
  CHECK(scores["recall"] == 100);
}

TEST_CASE("a few bad images among the good ones are listed, and blind no detector") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 60, 20);
  for (int i = 0; i < 5; ++i)
    tiny.scratch().write(fmt::format("parts/train/good/bad{}.png", i),
                         Part{500 + i}.with_defect().png());
  const fs::path file = tiny / "detector.safetensors";
  std::vector<std::string> suspects = printed_json(
      {"fit", small_backbone(tiny), parts / "train", "-o", file, "--anomaly"})["suspects"];
  std::ranges::sort(suspects);
  REQUIRE(suspects.size() == 5);
  CHECK_THAT(suspects.front(), ContainsSubstring("bad0.png"));
  CHECK(printed_json({"eval", file, "--test", parts})["recall"] == 100);
}

TEST_CASE("an image whose ground truth is unusable still gets its prediction") {
  const TinyRun tiny;
  const fs::path parts = write_category(tiny, 30, 2);
  tiny.scratch().write("parts/ground_truth/spot/003_mask.png", Part{.seed = 0, .width = 31}.mask());
  const fs::path file = tiny / "detector.safetensors";
  succeed({"fit", small_backbone(tiny), parts, "-o", file, "--anomaly"});
  CHECK_THAT(succeed({"predict", file, parts / "test", "-o", tiny / "out"}).err,
             ContainsSubstring("no ground truth for spot/003.png"));
  CHECK(rows_of(tiny / "out/predictions.csv").size() == 13);
}

TEST_CASE("anomaly detection says what it lacks") {
  const TinyRun tiny;
  const fs::path backbone = small_backbone(tiny);
  const fs::path file = tiny / "detector.safetensors";
  for (const char* name : {"a", "b", "c"})
    tiny.scratch().write(fmt::format("copies/{}.png", name), Part{0}.png());
  CHECK_THAT(refuse({"fit", backbone, tiny / "copies", "-o", file, "--anomaly"}),
             ContainsSubstring("shows one object"));
  CHECK_FALSE(fs::exists(file));

  for (int i = 0; i < 5; ++i) {
    tiny.scratch().write(fmt::format("few/fine/{}.png", i), Part{i}.png());
    tiny.scratch().write(fmt::format("few/poor/{}.png", i), Part{10 + i}.with_defect().png());
    tiny.scratch().write(fmt::format("new/kept/{}.png", i), Part{20 + i}.png());
    tiny.scratch().write(fmt::format("new/poor/{}.png", i), Part{30 + i}.with_defect().png());
  }
  CHECK_THAT(
      succeed({"fit", backbone, tiny / "few", "-o", file, "--anomaly", "--normal", "Fine"}).err,
      ContainsSubstring("leaving out the 5 others") &&
          ContainsSubstring("expect 20% false alarms"));
  CHECK_THAT(refuse({"eval", file, "--test", tiny / "new"}), ContainsSubstring("--normal"));
  CHECK(printed_json({"eval", file, "--test", tiny / "new", "--normal", "kept"})["auroc"] == 100);
  CHECK(printed_json({"eval", file, "--test", tiny / "few"})["overlap_images"] == 5);
}

}  // namespace swav::test

// Classifiers, segmenters and detectors on objects of a few pixels.

#include <algorithm>
#include <array>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "image/decode.h"
#include "tests/commands/parts.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

void write_annotated(const TinyRun& tiny, const std::string& folder, const Part& part,
                     const std::string& task) {
  const auto name = [&](std::string_view kind, std::string_view extension) {
    return fmt::format("{}/{}/{}.{}", folder, kind, part.seed, extension);
  };
  tiny.scratch().write(name("images", "png"), part.png());
  if (task == "segmentation") {
    tiny.scratch().write(name("masks", "png"), part.mask());
  } else {
    tiny.scratch().write(name("labels", "txt"), part.boxes());
  }
}

struct Square {
  int label;
  image::Window window;
};

// Translucent ones on a grainy image, in red and then green, with their YOLO boxes.
void write_squares(const TinyRun& tiny, std::string_view folder, int seed, int side,
                   const std::vector<Square>& squares) {
  image::Image picture = image::decode(Part{.seed = seed, .width = side, .height = side}.png());
  std::string boxes;
  for (int channel = 0; const auto& [label, box] : squares) {
    for (int i = 0; i < box.width * box.height; ++i)
      picture.pixels[3 * (side * (box.top + i / box.width) + box.left + i % box.width) + channel] =
          220;
    boxes += fmt::format("{} {} {} {} {}\n", label, (box.left + box.width / 2.0) / side,
                         (box.top + box.height / 2.0) / side, 1.0 * box.width / side,
                         1.0 * box.height / side);
    ++channel;
  }
  tiny.scratch().write(fmt::format("{}/images/{}.png", folder, seed),
                       image::encode(picture, ".png"));
  tiny.scratch().write(fmt::format("{}/labels/{}.txt", folder, seed), boxes);
}

// Trains what `init` proposes with these keys, and scores it on the test images.
std::string train_and_score(const TinyRun& tiny, const std::string& task, const Arguments& keys) {
  const fs::path config = tiny / "run.yaml";
  const Arguments init = {"init", tiny / "train/images", "--task", task, "-o", config};
  const Arguments small = {"model={arch: resnet10, width: 8}", "train.length=200steps",
                           "optim.lr=0.005", "monitor.report=false",
                           "output=" + (tiny / "run").string()};
  REQUIRE(run(swav_train(init + small + keys)).status == 0);
  const Outcome trained = run(swav_train({config, "train.threads=1", "precision=fp32"}));
  CAPTURE(trained.err);
  REQUIRE(trained.status == 0);
  return succeed({"eval", tiny / "run", "--test", tiny / "test/images", "--json"}).out;
}

}  // namespace

TEST_CASE("fit pools the highest patch scores where the mean drowns a defect") {
  const TinyRun tiny;
  const auto part_of = [](int seed) {
    Part part{.seed = seed, .width = 192, .height = 192, .variation = 25};
    return seed % 2 == 0 ? part : part.with_defect();
  };
  for (int i = 0; i < 60; ++i) {
    tiny.scratch().write(
        fmt::format("{}/{}/{}.png", i < 30 ? "train" : "test", i % 2 == 0 ? "good" : "spot", i),
        part_of(i).png());
  }
  const fs::path file = tiny / "classifier.safetensors";
  const Arguments fit = {"fit", small_backbone(tiny), tiny / "train", "-o", file, "--json"};
  const auto accuracy = [&] {
    return json_number(succeed({"eval", file, "--test", tiny / "test", "--json"}).out,
                       "classifier_top1");
  };
  CHECK_THAT(succeed(fit + Arguments{"--pooling", "mean"}).out, ContainsSubstring("\"mean\""));
  CHECK(accuracy() < 90);
  CHECK_THAT(succeed(fit).out, ContainsSubstring("\"patches\""));
  CHECK(accuracy() > 95);

  succeed({"predict", file, tiny / "test", "-o", tiny / "plain"});
  succeed({"predict", file, tiny / "test", "-o", tiny / "shown", "--evidence"});
  succeed({"embed", file, tiny / "test", "-o", tiny / "plain"});
  const std::vector<dataset::Fields> plain = rows_of(tiny / "plain/predictions.csv");
  const std::vector<dataset::Fields> shown = rows_of(tiny / "shown/predictions.csv");
  CHECK(rows_of(tiny / "plain/images.csv") == plain);
  for (size_t row = 1; row < plain.size(); ++row) {
    CHECK(shown.at(row)[1] == plain[row][1]);
    CHECK(std::abs(std::stod(shown[row][2]) - std::stod(plain[row][2])) < 1e-3);
  }
  const auto heat_of = [&](int seed) {
    return read_heat(tiny / fmt::format("shown/heatmaps/{}.png", seed));
  };
  for (const int seed : {31, 33, 35}) CHECK(is_hottest_on_defect(heat_of(seed), part_of(seed)));
  std::array outlined = {0, 0};  // of 15 good parts, and of 15 faulty ones
  for (int seed = 30; seed < 60; ++seed)
    outlined.at(seed % 2) += std::ranges::max(heat_of(seed).values) > image::heat_threshold;
  CHECK(outlined[0] <= 1);
  CHECK(outlined[1] >= 14);
}

TEST_CASE("fit learns a scratch in every direction, unless its direction is its class") {
  const bool has_two_directions = GENERATE(false, true);
  CAPTURE(has_two_directions);
  const TinyRun tiny;
  for (int i = 0; i < 80; ++i) {
    const bool is_test = i >= 40;
    Part part{.seed = i, .width = 192, .height = 192, .variation = 25};
    if (i % 2 == 0) {
      (is_test && !has_two_directions ? part.defect_height : part.defect_width) = 30;
    } else if (has_two_directions) {
      part.defect_height = 30;
    }
    tiny.scratch().write(fmt::format("{}/{}/{}.png", is_test ? "test" : "train", i % 2, i),
                         part.with_defect().png());
  }
  const fs::path file = tiny / "classifier.safetensors";
  const Outcome fitted =
      succeed({"fit", small_backbone(tiny), tiny / "train", "-o", file, "--pooling", "patches"});
  CHECK_THAT(fitted.err, ContainsSubstring("learned in 4 orientations\n"));
  CHECK((fitted.err.find("orientations, with") == std::string::npos) == has_two_directions);
  CHECK(json_number(succeed({"eval", file, "--test", tiny / "test", "--json"}).out,
                    "classifier_top1") > 90);
}

TEST_CASE("init's config learns specks in tiles, and finds them all over a long scene") {
  const std::string task = GENERATE("segmentation", "detection");
  CAPTURE(task);
  const TinyRun tiny;
  for (int i = 0; i < 12; ++i) {
    Part part{.seed = i, .width = 320, .height = 192};
    write_annotated(tiny, "train", i < 8 ? part.with_defect() : part, task);
  }
  // Two lie where windows meet.
  for (int seed = 100; const int left : {5, 1149, 2301, 3190})
    write_annotated(tiny, "test", {seed++, std::array{left, 30}, 3200, 64}, task);
  const std::string scores = train_and_score(tiny, task, {"data.tile=64"});
  CHECK_THAT(read_file(tiny / "run.yaml"), ContainsSubstring("object_crops: 0."));
  CAPTURE(scores);
  CHECK(json_number(scores, "images") == 4);
  CHECK(json_number(scores, task == "detection" ? "map50" : "iou/1") > 70);
  succeed({"predict", tiny / "run", tiny / "test/images", "-o", tiny / "out"});
  CHECK(occurrences(read_file(tiny / "out/predictions.html"), R"(href="truth/)") == 4);
  CHECK(image::decode(read_file(tiny / "out/overlays/100.jpg")).width == 3200);

  // Its own masks beside the images are no ground truth.
  fs::create_directory(tiny / "new");
  fs::copy(tiny / "test/images", tiny / "new/images");
  for (int round = 0; round < 2; ++round)
    succeed({"predict", tiny / "run", tiny / "new/images", "-o", tiny / "new"});
  CHECK_FALSE(fs::exists(tiny / "new/truth"));
}

TEST_CASE("init suggests rotations for rare objects, unless it has them") {
  const TinyRun tiny;
  for (int i = 0; i < 8; ++i) write_annotated(tiny, "train", Part{i}.with_defect(), "detection");
  const Arguments init = {"init", tiny / "train/images", "--task", "detection", "model.width=8"};
  CHECK_THAT(run(swav_train(init)).err, ContainsSubstring("add --any-way-up"));
  const Outcome turned = run(swav_train(init + Arguments{"--any-way-up"}));
  CHECK(turned.status == 0);
  CHECK_THAT(turned.err, !ContainsSubstring("--any-way-up"));
}

TEST_CASE("init's detector finds a scratch that spans the image as one box") {
  const TinyRun tiny;
  for (int i = 0; i < 24; ++i) {
    Part part{.seed = i, .width = 64, .height = 48, .defect_width = 58};
    write_annotated(tiny, i < 16 ? "train" : "test", part.with_defect(), "detection");
  }
  const std::string scores = train_and_score(tiny, "detection", {});
  CAPTURE(scores);
  CHECK(json_number(scores, "map75") > 70);
}

TEST_CASE("init's detector gives a small defect on a large part a box of its own") {
  const TinyRun tiny;
  for (int seed = 0; seed < 64; ++seed) {
    const bool is_test = seed >= 56;
    const image::Window part{seed % 13, seed * 5 % 13, 60 + seed * 3 % 23, 60 + seed * 7 % 23};
    const image::Window defect{part.left + 8 + seed * 7 % 43, part.top + 8 + seed * 11 % 43, 4, 4};
    std::vector<Square> squares = {{0, part}};
    if (is_test || seed % 5 == 0) squares.push_back({1, defect});
    write_squares(tiny, is_test ? "test" : "train", seed, 96, squares);
  }
  const std::string scores = train_and_score(tiny, "detection", {});
  CAPTURE(scores);
  CHECK(json_number(scores, "map50") > 60);  // The parts alone give 50.
}

TEST_CASE("init's detector fits its boxes to objects that fill most of the image") {
  const TinyRun tiny;
  for (int seed = 0; seed < 48; ++seed) {
    const int side = 56 + seed % 7;
    write_squares(tiny, seed % 6 == 0 ? "test" : "train", seed, 64,
                  {{0, {seed % 3, seed / 3 % 3, side, side}}});
  }
  const std::string scores = train_and_score(tiny, "detection", {});
  CAPTURE(scores);
  CHECK(json_number(scores, "map") > 80);
}

TEST_CASE("a detector that learns from tiles finds a scratch of many tiles as one box") {
  const TinyRun tiny;
  for (int i = 0; i < 16; ++i) {
    Part part{.seed = i, .width = 320, .height = 64, .defect_width = 100 + 10 * i};
    write_annotated(tiny, "train", part.with_defect(), "detection");
  }
  // The last two cross from one window to the next.
  for (int seed = 100; const auto [left, length] : {std::pair(5, 120), {900, 500}, {500, 2500}}) {
    write_annotated(tiny, "test", {seed++, std::array{left, 30}, 3200, 64, 4, length}, "detection");
  }
  const std::string scores = train_and_score(tiny, "detection", {"data.tile=64"});
  CAPTURE(scores);
  CHECK(json_number(scores, "map75") > 70);
}

TEST_CASE("a detector that learns from tiles keeps apart two objects that overlap") {
  const TinyRun tiny;
  for (int seed = 0; seed < 24; ++seed) {
    const image::Window one{2 * seed, 7 * seed % 46, 60, 60};
    const image::Window other{one.left + 22, one.top + 22, 60, 60};  // with an IoU of 0.25
    write_squares(tiny, seed % 6 == 0 ? "test" : "train", seed, 128, {{0, one}, {0, other}});
  }
  const std::string scores = train_and_score(
      tiny, "detection", {"data.tile=128", "augment.crops=[{size: 64, scale: [0.25, 0.25]}]"});
  CAPTURE(scores);
  CHECK(json_number(scores, "map50") > 70);
}

}  // namespace swav::test

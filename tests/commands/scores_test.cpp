// Scores that hold on new data: related images stay together, and what training has seen is left
// out.

#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "checkpoint/format.h"
#include "eval/groups/overlap.h"
#include "eval/metrics/confusion.h"
#include "image/decode.h"
#include "image/drawing.h"
#include "tests/commands/commands.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// A surface with a grain and a few stains of its own. Each shot frames and lights it differently.
// Within `backdrop` pixels of the edge, all objects and shots show the same.
image::Image shot_of(uint64_t object, int shot, int backdrop = 0) {
  constexpr int side = 128;
  Random stains(object, Purpose::generated_images);
  const std::array waves = {stains.uniform(0.02, 0.1), stains.uniform(0.02, 0.1),
                            stains.uniform(0, 6)};
  image::Image picture;
  picture.reshape(side + 2 * shot, side);
  for (int y = 0; y < picture.height; ++y) {
    for (int x = 0; x < picture.width; ++x) {
      const bool is_backdrop = std::min({x, y, side - 1 - x, side - 1 - y}) < backdrop && backdrop;
      const uint64_t across = x + 3 * shot;
      const uint64_t down = y + 2 * shot;
      const double grain =
          Random(is_backdrop ? 999 : object, Purpose::sampling, {across / 2, down / 2}).uniform();
      const double stain = std::sin(waves[0] * across + waves[2]) * std::cos(waves[1] * down);
      const auto level = static_cast<uint8_t>((1 - 0.1 * shot) * (90 + 60 * grain + 50 * stain));
      std::fill_n(&picture.pixels[3 * (int64_t{y} * picture.width + x)], 3, level);
    }
  }
  return picture;
}

// FOLDER/CLASS/OBJECT-SHOT.png, where the classes follow from nothing that the pictures show.
fs::path write_shots(const Scratch& scratch, const std::string& folder, int first_object,
                     int objects, int first_shot, int shots) {
  for (int object = first_object; object < first_object + objects; ++object) {
    for (int shot = first_shot; shot < first_shot + shots; ++shot) {
      scratch.write(fmt::format("{}/{}/{:02}-{}.png", folder, object % 2, object, shot),
                    image::encode(shot_of(object, shot), ".png"));
    }
  }
  return scratch / folder;
}

std::string object_of(const std::string& path) {
  return fs::path(path).stem().string().substr(0, 2);
}

nlohmann::json json_of(const Arguments& command) {
  return nlohmann::json::parse(succeed(command + Arguments{"--json"}).out);
}

}  // namespace

TEST_CASE("shots of one object form a group, as do copies, and other objects do not") {
  const Scratch scratch;
  write_shots(scratch, "all", 0, 12, 0, 3);
  fs::copy_file(scratch / "all/0/00-0.png", scratch / "all/1/00-copy.png");
  scratch.write("all/1/01-small.jpg", image::encode(image::shrunk(shot_of(1, 0), 100), ".jpg"));
  scratch.write("all/1/98-broken.png", "no picture");
  for (const uint8_t level : {10, 11}) {
    image::Image blank;
    blank.reshape(128, 128);
    std::ranges::fill(blank.pixels, level);
    scratch.write(fmt::format("all/0/{}-blank.png", 50 + level), image::encode(blank, ".png"));
  }
  const dataset::ImageSet images = dataset::ImageSet::open(scratch / "all");
  const std::vector<int64_t> firsts = eval::find_groups({images}).firsts;
  for (int64_t one = 0; one < images.size(); ++one) {
    for (int64_t other = 0; other < one; ++other) {
      CAPTURE(images.name(one), images.name(other));
      REQUIRE((firsts[one] == firsts[other]) ==
              (object_of(images.name(one)) == object_of(images.name(other))));
    }
  }
}

TEST_CASE("a background that all the images share does not join them") {
  const Scratch scratch;
  for (int object = 0; object < 20; ++object)
    scratch.write(fmt::format("all/{}.png", object), image::encode(shot_of(object, 0, 50), ".png"));
  CHECK(eval::find_groups({dataset::ImageSet::open(scratch / "all")}).shots.empty());
}

TEST_CASE("parts that share a symmetric design form a group only if they share their grain too") {
  const Scratch scratch;
  write_shots(scratch, "all", 0, 40, 0, 1);
  const bool has_upright_axis = GENERATE(false, true);
  const image::Image design = shot_of(99, 0);
  const auto at = [&](int x, int y) { return 3 * (int64_t{y} * design.width + x); };
  const auto folded = [&](int place) { return std::min(place, design.width - 1 - place); };
  for (const auto& [name, object] : {std::pair("a", 50), {"b", 50}, {"c", 51}, {"d", 52}}) {
    image::Image part = shot_of(object, 0);
    for (int y = 0; y < part.height; ++y) {
      for (int x = 0; x < part.width; ++x) {
        const int shared = design.pixels[has_upright_axis ? at(folded(x), y) : at(x, folded(y))];
        uint8_t* pixel = &part.pixels[at(x, y)];
        std::fill_n(pixel, 3, (*pixel + shared) / 2 + (name[0] - 'a'));
      }
    }
    scratch.write(fmt::format("all/parts/{}.png", name), image::encode(part, ".png"));
  }
  const std::vector<int64_t> firsts =
      eval::find_groups({dataset::ImageSet::open(scratch / "all")}).firsts;
  CHECK(std::vector(firsts.begin() + 40, firsts.end()) == std::vector<int64_t>{40, 40, 42, 43});
}

TEST_CASE("fit and the kNN monitor keep related images out of each other's scores") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run", {"model.width=16", "train.length=1step"});
  const std::string kind = GENERATE("shots", "copies", "column", "tiles");
  CAPTURE(kind);
  std::string table = kind == "column" ? "path,Group,kind\n" : "path,label\n";
  for (int object = 0; object < 40; ++object) {
    Random random(object, Purpose::sampling);
    const std::array tint = {random.below(200), random.below(200), random.below(200)};
    for (int shot = 0; shot < (kind == "tiles" ? 1 : 3); ++shot) {
      image::Image picture = shot_of(object, kind == "shots" ? shot : 0);
      // Only the tint tells objects apart, so without a column nothing would join their images.
      for (size_t i = 0; i < picture.pixels.size(); ++i) {
        const int64_t detail = kind == "column" ? random.below(40) : picture.pixels[i] / 4;
        picture.pixels[i] = static_cast<uint8_t>(tint.at(i % 3) + detail);
      }
      const fs::path file = tiny.scratch().write(fmt::format("set/{}-{}.png", object, shot),
                                                 image::encode(picture, ".png"));
      table += fmt::format("{},{}{}\n", file.string(),
                           kind == "column" ? fmt::format("p{},", object) : "", object % 2);
    }
  }
  const fs::path labels = tiny.scratch().write("labels.csv", table);
  const std::string tile = kind == "tiles" ? "64" : "0";
  const nlohmann::json fitted =
      json_of({"fit", source, labels, "-o", tiny / "fit", "--tile", tile});
  CHECK(fitted["held_out_groups"] == 40);
  CHECK(fitted["expected_top1"] < 75);
  const fs::path scored =
      tiny.train("scored", {"monitor.knn={neighbours: 2, images: " + labels.string() + '}',
                            "data.tile=" + tile, "train.length=1step"});
  CHECK(column(scored, "knn_top1").at(0) < 75);
}

TEST_CASE("test images that training has seen are left out of every score, and counted") {
  const TinyRun tiny;
  const fs::path train = write_shots(tiny.scratch(), "train", 0, 12, 0, 1);
  const fs::path test = write_shots(tiny.scratch(), "test", 8, 10, 1, 1);  // 4 other shots, 6 new
  fs::copy_file(train / "0/00-0.png", test / "0/copy.png");
  const std::string ranks = GENERATE("1", "2");
  const fs::path folder =
      tiny.train("run", {"method.name=supervised", "data.path=" + train.string(), "--nproc", ranks,
                         "method.validation=" + test.string(), "train.length=2steps"});
  CHECK(column(folder, "val_images").back() == 6);
  CHECK(column(folder, "val_overlap_images").back() == 5);

  const auto counts = [&](const Arguments& command) {
    const nlohmann::json scores = json_of(command + Arguments{"--nproc", ranks});
    return std::pair<int, int>(scores["test_images"], scores["overlap_images"]);
  };
  CHECK(counts({"eval", folder, "--test", test}) == std::pair(6, 5));
  CHECK(counts({"eval", tiny.train("plain"), "--train", train, "--test", test}) == std::pair(6, 5));
  succeed({"fit", folder, train, "-o", tiny / "fit"});
  CHECK(counts({"eval", tiny / "fit", "--test", test}) == std::pair(10, 1));  // in a new cache
  const Outcome own = succeed({"eval", folder, "--test", train, "--json"});
  CHECK_THAT(own.err, ContainsSubstring("are the training images"));
  CHECK(json_number(own.out, "overlap_images") == 12);
}

TEST_CASE("eval finds a run's training images from any working directory") {
  const TinyRun tiny;
  write_shots(tiny.scratch(), "project/train", 0, 12, 0, 1);
  const fs::path test = write_shots(tiny.scratch(), "test", 8, 10, 1, 1);  // 4 other shots, 6 new
  const fs::path folder = tiny / "run";
  succeed_in(tiny / "project", tiny.command("run", {"method.name=supervised", "data.path=train",
                                                    "train.length=2steps"}));
  const Arguments score = swav_train({"eval", folder, "--test", test, "--json"});
  CHECK(json_number(succeed_in(tiny / "test", score).out, "overlap_images") == 4);
  succeed_in(tiny / "test", swav_train({"export", folder, "-o", tiny / "shared.safetensors"}));
  CHECK_THAT(read_file(tiny / "shared.safetensors"), !ContainsSubstring("/project"));

  fs::rename(tiny / "project", tiny / "moved");
  CHECK(json_number(succeed_in(tiny / "moved", score).out, "overlap_images") == 4);
  CHECK_THAT(succeed_in(tiny / "test", score).err, ContainsSubstring("the score may be too high"));
  CHECK_THAT(succeed_in(tiny / "test", score + Arguments{"--train", tiny / "moved/train"}).err,
             !ContainsSubstring("the score may be too high"));
}

TEST_CASE("eval finds the training images of an export, which holds no paths") {
  const TinyRun tiny;
  const fs::path train = write_shots(tiny.scratch(), "train", 0, 12, 0, 1);
  const fs::path test = write_shots(tiny.scratch(), "test", 8, 10, 1, 1);  // 4 other shots, 6 new
  const fs::path folder =
      tiny.train("run", {"method.name=supervised", "data.path=" + train.string(),
                         "train.length=2steps", "model={arch: resnet18, stem: imagenet}"});
  const Arguments cache = {"SWAV_FEATURES=" + (tiny / "cache").string()};
  const auto export_as = [&](const Arguments& arguments) {
    REQUIRE(run(swav_train(Arguments{"export"} + arguments), cache).status == 0);
  };
  export_as({folder, "-o", tiny / "first.safetensors"});
  export_as({folder, "-o", tiny / "hub", "--hub"});
  fs::remove_all(folder);
  fs::rename(tiny / "first.safetensors", tiny / "renamed.safetensors");
  export_as({tiny / "renamed.safetensors", "-o", tiny / "second.pth"});
  for (const char* name : {"renamed.safetensors", "second.pth", "hub"}) {
    CAPTURE(name);
    const Outcome scored = succeed({"eval", tiny / name, "--test", test, "--json"}, cache);
    CHECK(json_number(scored.out, "overlap_images") == 4);
  }
  const Arguments score = {"eval", tiny / "second.pth", "--test", test, "--json"};
  CHECK(json_number(succeed(score + Arguments{"--nproc", "2"}, cache).out, "overlap_images") == 4);
  CHECK_THAT(succeed(score).err, ContainsSubstring("are not known"));
}

TEST_CASE("eval leaves out other shots of the images that fit learned from") {
  const TinyRun tiny;
  const fs::path train = write_shots(tiny.scratch(), "train", 0, 12, 0, 1);
  const fs::path test = write_shots(tiny.scratch(), "test", 8, 10, 1, 1);  // 4 other shots, 6 new
  const fs::path file = tiny / "fit.safetensors";
  const Arguments cache = {"SWAV_FEATURES=" + (tiny / "cache").string()};
  succeed({"fit", tiny.train("run", {"train.length=1step"}), train, "-o", file}, cache);
  CHECK_THAT(read_file(file), !ContainsSubstring(train.string()));
  // The model has not seen what joins the folder later.
  write_shots(tiny.scratch(), "train", 12, 2, 0, 1);
  const Arguments score = {"eval", file, "--test", test, "--json", "--nproc", GENERATE("1", "2")};
  CHECK(json_number(succeed(score, cache).out, "overlap_images") == 4);
  fs::remove_all(train);
  CHECK_THAT(succeed(score, cache).err, ContainsSubstring("only exact copies"));
}

TEST_CASE("eval keeps the anomalies that look like a good training image") {
  const TinyRun tiny;
  const auto write = [&](std::string_view folder, int object, int shot) {
    tiny.scratch().write(fmt::format("{}/{}.png", folder, object),
                         image::encode(shot_of(object, shot), ".png"));
  };
  for (int object = 0; object < 6; ++object) {
    write("train/good", object, 0);
    write(object < 2 ? "test/good" : "test/bad", object, 1);
  }
  write("test/good", 9, 0);
  const fs::path file = tiny / "detector.safetensors";
  const Arguments cache = {"SWAV_FEATURES=" + (tiny / "cache").string()};
  succeed(
      {"fit", tiny.train("run", {"train.length=1step"}), tiny / "train", "-o", file, "--anomaly"},
      cache);
  const auto score = [&] {
    return nlohmann::json::parse(
        succeed({"eval", file, "--test", tiny / "test", "--json"}, cache).out);
  };
  nlohmann::json scores = score();
  CHECK(scores["anomalies"] == 4);
  CHECK(scores["images"] == 5);
  // With no new good image, all are scored, and the result is marked.
  fs::remove(tiny / "test/good/9.png");
  scores = score();
  CHECK(scores["images"] == 6);
  CHECK(scores["all_seen"] == 1);
}

TEST_CASE("split keeps objects whole and classes in proportion, and curate lists the leaks") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run", {"train.length=1step"});
  const fs::path all = write_shots(tiny.scratch(), "all", 0, 20, 0, 3);
  const Arguments command = {"split", source, all, "-o", tiny / "parts", "--val", "0.1"};
  succeed(command);
  std::map<std::string, std::string> part_of;
  for (const auto& [part, count] : {std::pair("train", 42), {"val", 6}, {"test", 12}}) {
    const auto rows = rows_of(tiny / "parts" / (std::string(part) + ".csv"));
    CHECK(rows.at(0) == dataset::Fields{"path", "label", "group"});
    CHECK(std::ssize(rows) == 1 + count);
    CHECK(std::ranges::count(rows, "1", [](const auto& row) { return row.at(1); }) == count / 2);
    for (const dataset::Fields& row : std::span(rows).subspan(1))
      CHECK(part_of.emplace(object_of(row[0]), part).first->second == part);
  }
  CHECK_THAT(refuse(command), ContainsSubstring("train.csv exists"));

  const auto leaks = [&](const fs::path& images) {
    succeed(
        {"curate", source, images, "--against", tiny / "parts/train.csv", "-o", tiny / "found"});
    return rows_of(tiny / "found/leaks.csv");
  };
  CHECK(leaks(tiny / "parts/test.csv") ==
        std::vector(1, dataset::Fields{"path", "match", "score"}));
  const auto rows = leaks(write_shots(tiny.scratch(), "later", 0, 25, 3, 1));
  CHECK(rows.size() == 1 + 14);
  for (const dataset::Fields& row : std::span(rows).subspan(1))
    CHECK(object_of(row[0]) == object_of(row[1]));
}

TEST_CASE("split keeps a table's targets, and its groups are no target") {
  const TinyRun tiny;
  const TinyTask task(tiny, "regression");
  succeed({"split", tiny.train("run"), tiny / "train.csv", "-o", tiny / "parts"});
  const auto rows = rows_of(tiny / "parts/test.csv");
  CHECK(rows.at(0) == dataset::Fields{"path", "a", "b", "group"});
  CHECK(rows.size() == 1 + 10);
  const fs::path folder = tiny.train(
      "regressor",
      task.arguments + Arguments{"data.path=" + (tiny / "parts/train.csv").string(),
                                 "method.validation=" + (tiny / "parts/test.csv").string()});
  CHECK(column(folder, "val_images").back() == 10);
  CHECK(column(folder, "val_trivial_rmse").back() > column(folder, "val_trivial_mae").back());
}

TEST_CASE("a classifier's scores stand beside the commonest class, with each class's own") {
  const std::vector<eval::Outcome> outcomes = {{0, 0, 0}, {1, 0, 0}, {2, 0, 0}, {3, 0, 1},
                                               {4, 1, 0}, {5, 1, 1}, {6, 2, 0}, {7, 2, -1}};
  const Json scores = eval::Confusion({"good", "crack", "dent", "absent"}, outcomes).json();
  CHECK(scores["majority_top1"] == 50);
  CHECK(scores["balanced_accuracy"].get<double>() == Catch::Approx((75 + 50 + 0) / 3.0));
  CHECK(scores["confusion"].dump() == "[[3,1,0,0],[1,1,0,0],[1,0,0,0],[0,0,0,0]]");
  CHECK(scores["per_class"][0].dump() ==
        R"({"class":"good","images":4,"precision":60.0,"recall":75.0})");
  CHECK(scores["per_class"][2].dump() ==
        R"({"class":"dent","images":2,"precision":null,"recall":0.0})");

  const TinyRun tiny;
  const fs::path folder = tiny.train("run", tiny_method("arcface") + tiny.validation() +
                                                Arguments{"monitor.report=true", "--nproc", "3"});
  const nlohmann::json found = json_of({"eval", folder, "--test", tiny.test_images()});
  int right = 0;
  for (size_t i = 0; i < found["confusion"].size(); ++i)
    right += found["confusion"][i][i].get<int>();
  CHECK(100.0 * right / 24 == Catch::Approx(std::ranges::max(column(folder, "val_top1"))));
  CHECK_THAT(read_file(folder / "report.html"),
             ContainsSubstring("Confusion matrix") && ContainsSubstring(" taken for "));
}

TEST_CASE(
    "a run folder stands for its best checkpoint, which outlives a change of the held-out set") {
  const TinyRun tiny;
  const Arguments keys = {"method.name=supervised",
                          "method.keep_best=val_loss",
                          "optim.larc=null",
                          "method.validation=" + tiny.test_images().string(),
                          "method.validate_every=1step",
                          "schedule.name=constant",
                          "optim.lr=3"};
  const fs::path folder = tiny.train("run", keys + Arguments{"train.length=6steps"});
  const std::vector<double> losses = column(folder, "val_loss");
  REQUIRE(losses.back() > 1.1 * std::ranges::min(losses));
  const auto loss_of = [&] {
    return json_of({"eval", folder, "--test", tiny.test_images()})["classifier_loss"].get<double>();
  };
  CHECK(loss_of() == Catch::Approx(std::ranges::min(losses)));

  const std::string best = read_file(checkpoint::best_path(folder));
  fs::remove(dataset::ImageSet::open(tiny.test_images()).file(0));
  const Arguments longer = keys + Arguments{"train.length=8steps"};
  tiny.train("run", longer);
  REQUIRE(column(folder, "val_loss").back() > 1.1 * std::ranges::min(losses));
  CHECK((read_file(checkpoint::best_path(folder)) == best));
  CHECK(largest_difference(column(folder, "loss"),
                           column(tiny.train("unbroken", longer), "loss")) == 0);

  // Once the run goes on unscored, its best checkpoint is stale.
  tiny.train("run", {"method.name=supervised", "optim.larc=null", "schedule.name=constant",
                     "optim.lr=3", "train.length=9steps"});
  CHECK_THAT(succeed({"embed", folder, tiny.images(), "-o", tiny / "out"}).err,
             ContainsSubstring("step-00000009"));
}

TEST_CASE("in a table of tags with no 0, an empty cell is absent") {
  const TinyRun tiny;
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  const auto table = [&](const std::string& name, const std::string& absent) {
    std::string text = "path,crack,rust\n";
    for (int64_t i = 0; i < images.size(); ++i)
      text += fmt::format("{},{},{}\n", images.file(i).string(), i % 3 == 0 ? "1" : absent,
                          i % 4 == 0 ? "1" : absent);
    return tiny.scratch().write(name, text).string();
  };
  const fs::path folder = tiny.train("run", {"method={name: supervised, head: multilabel}",
                                             "data.path=" + table("blanks.csv", "")});
  const nlohmann::json scores = json_of({"eval", folder, "--test", tiny / "blanks.csv"});
  CHECK(scores == json_of({"eval", folder, "--test", table("zeros.csv", "0")}));
  CHECK(scores["trivial_map"].get<double>() == Catch::Approx((34 + 26) / 2));
}

}  // namespace swav::test

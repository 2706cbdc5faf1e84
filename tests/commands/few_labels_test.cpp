// From no labels to a classifier: fit --unlabelled, curate's loop, edited copies and the cache.

#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "image/decode.h"
#include "image/likeness.h"
#include "tests/commands/commands.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Paint = std::function<std::array<double, 3>(double x, double y)>;

image::Image painted(int width, int height, const Paint& paint) {
  image::Image picture;
  picture.reshape(width, height);
  for (int64_t i = 0; i < int64_t{width} * height; ++i) {
    const auto [y, x] = std::div(static_cast<int>(i), width);
    std::ranges::transform(paint(x + 0.5, y + 0.5), &picture.pixels[3 * i],
                           [](double level) { return std::clamp(level, 0.0, 255.0); });
  }
  return picture;
}

// Detail at three scales within 160 x 120 pixels, and black around it.
Paint landscape(uint64_t seed) {
  return [seed](double x, double y) -> std::array<double, 3> {
    if (x < 0 || y < 0 || x >= 160 || y >= 120) return {};
    double level = 20;
    for (const uint64_t cell : {4, 9, 31}) {
      for (const uint64_t corner : {0, 1, 2, 3}) {
        const uint64_t column = static_cast<uint64_t>(x) / cell + corner % 2;
        const uint64_t row = static_cast<uint64_t>(y) / cell + corner / 2;
        level += 70 * (1 - std::abs(x / cell - column)) * (1 - std::abs(y / cell - row)) *
                 Random(seed, Purpose::sampling, {cell, column, row}).uniform();
      }
    }
    return {level, 0.9 * level, 0.6 * level};
  };
}

std::map<std::string, image::Image> edits_of(const Paint& paint) {
  const auto rotated = [&](double x, double y) {
    const double angle = 0.3;
    return paint(80 + (x - 80) * std::cos(angle) - (y - 60) * std::sin(angle),
                 60 + (x - 80) * std::sin(angle) + (y - 60) * std::cos(angle));
  };
  const auto recoloured = [&](double x, double y) {
    const auto [red, green, blue] = paint(x, y);
    return std::array{blue / 2, 0.7 * red, green + 30};
  };
  return {{"mirrored", painted(160, 120, [&](double x, double y) { return paint(160 - x, y); })},
          {"turned", painted(120, 160, [&](double x, double y) { return paint(y, 120 - x); })},
          {"rotated", painted(160, 120, rotated)},
          {"cropped",
           painted(160, 130, [&](double x, double y) { return paint(35 + 0.7 * x, 9 + 0.7 * y); })},
          {"padded", painted(200, 200, [&](double x, double y) { return paint(x - 20, y - 40); })},
          {"recoloured", painted(160, 120, recoloured)}};
}

// `counts` images of each class, as FOLDER/CLASS/NUMBER.png. A class is a tint.
fs::path write_tints(const TinyRun& tiny, const std::string& folder,
                     const std::vector<int>& counts) {
  for (int label = 0; label < std::ssize(counts); ++label) {
    for (int i = 0; i < counts[label]; ++i) {
      const std::string name = fmt::format("{}/{}/{:03}.png", folder, label, i);
      Random random(std::hash<std::string>()(name), Purpose::generated_images);
      const double level = random.uniform(110, 120);
      const auto paint = [&](double /*x*/, double /*y*/) {
        std::array<double, 3> colour{};
        colour.fill(level + random.uniform(-8, 8));
        colour.at(label) += 120;
        return colour;
      };
      tiny.scratch().write(name, image::encode(painted(16, 16, paint), ".png"));
    }
  }
  return tiny / folder;
}

std::string class_of(const fs::path& file) { return file.parent_path().filename(); }

fs::path write_labels(const TinyRun& tiny, const std::map<std::string, std::string>& labels) {
  std::string text = "path,label\n";
  for (const auto& [path, label] : labels) text += fmt::format("{},{}\n", path, label);
  return tiny.scratch().write("labels.csv", text);
}

std::map<std::string, std::string> first_of_each(const fs::path& folder, int classes, int count) {
  std::map<std::string, std::string> labels;
  for (int i = 0; i < classes * count; ++i)
    labels[folder / fmt::format("{}/{:03}.png", i / count, i % count)] = std::to_string(i / count);
  return labels;
}

fs::path untrained(const TinyRun& tiny) {
  return tiny.train("untrained", {"model.width=8", "train.length=1step", "optim.lr=0"});
}

nlohmann::json fields_of(const Arguments& command) {
  return nlohmann::json::parse(succeed(command + Arguments{"--json"}).out);
}

}  // namespace

TEST_CASE("an edited copy is recognised, and nothing that differs in what it shows") {
  const Paint paint = landscape(1);
  const image::Likeness original(painted(160, 120, paint));
  const image::Likeness other(painted(160, 120, landscape(2)));
  for (const auto& [name, picture] : edits_of(paint)) {
    CAPTURE(name);
    const image::Likeness copy(picture);
    CHECK(copy.is_copy_of(original));
    CHECK(original.is_copy_of(copy));
    CHECK_FALSE(copy.is_copy_of(other));
  }
  const auto with_object = [&](double x, double y) {
    return std::hypot(x - 50, y - 70) < 8 ? std::array{250.0, 250.0, 250.0} : paint(x, y);
  };
  CHECK_FALSE(image::Likeness(painted(160, 120, with_object)).is_copy_of(original));
  const auto disc = [](double middle, double radius) {
    return image::Likeness(painted(160, 160, [=](double x, double y) {
      return std::array{std::hypot(x - middle, y - 80) < radius ? 250.0 : 0, 40.0, 40.0};
    }));
  };
  CHECK_FALSE(disc(70, 50).is_copy_of(disc(90, 60)));
  for (const auto& [width, height] : {std::pair(1, 1), {1, 5000}, {5000, 2}, {40, 40}}) {
    const image::Likeness odd(painted(width, height, paint));
    CHECK_FALSE(odd.is_copy_of(other));
    CHECK_FALSE(other.is_copy_of(odd));
  }
}

TEST_CASE("curate groups edited copies with their originals") {
  const TinyRun tiny;
  std::set<std::set<std::string>> planted;
  const auto write = [&](const std::string& name, const image::Image& picture) {
    return tiny.scratch().write("photos/" + name + ".jpg", image::encode(picture, ".jpg")).string();
  };
  for (int seed = 0; const char* edit : {"mirrored", "turned", "recoloured", "", "", "", "", ""}) {
    const Paint paint = landscape(++seed);
    const std::string original = write(std::to_string(seed), painted(160, 120, paint));
    if (*edit != '\0') planted.insert({original, write(edit, edits_of(paint).at(edit))});
  }
  succeed({"curate", untrained(tiny), tiny / "photos", "-o", tiny / "out"});
  std::map<std::string, std::set<std::string>> groups;
  for (const dataset::Fields& row : rows_of(tiny / "out/duplicates.csv") | std::views::drop(1))
    groups[row.at(1)].insert(row[0]);
  const auto found = groups | std::views::values;
  CHECK(std::set(found.begin(), found.end()) == planted);
}

TEST_CASE("an edited copy of a training image is a leak, and overlapping tiles are no copies") {
  const TinyRun tiny;
  const fs::path source = untrained(tiny);
  for (int seed = 0; const char* edit : {"mirrored", "turned", "mirrored", "", "", ""}) {
    const Paint paint = landscape(++seed);
    const std::string name = fmt::format("{0}/{1}.png", seed % 2, seed);
    tiny.scratch().write("a/" + name, image::encode(painted(160, 120, paint), ".png"));
    const image::Image other =
        *edit == '\0' ? painted(160, 120, landscape(seed + 100)) : edits_of(paint).at(edit);
    tiny.scratch().write("b/" + name, image::encode(other, ".png"));
  }
  succeed({"curate", source, tiny / "b", "--against", tiny / "a", "-o", tiny / "out"});
  CHECK(rows_of(tiny / "out/leaks.csv").size() == 1 + 3);
  CHECK(fields_of(
            {"eval", source, "--train", tiny / "a", "--test", tiny / "b"})["overlap_images"] == 3);
  succeed({"curate", source, tiny / "a", "--tile", "110", "-o", tiny / "tiles"});
  CHECK(rows_of(tiny / "tiles/duplicates.csv").size() == 1);
}

TEST_CASE("fit learns from unlabelled images, and scores only labels that it has held out") {
  const TinyRun tiny;
  const fs::path source = untrained(tiny);
  const fs::path pool = write_tints(tiny, "pool", {200, 100, 30});
  const fs::path file = tiny / "model.safetensors";
  std::map<std::string, std::string> labels = first_of_each(pool, 3, 3);
  const Arguments fit = {"fit",          source, write_labels(tiny, labels), "-o", file,
                         "--unlabelled", pool};
  const nlohmann::json fitted = fields_of(fit + Arguments{"--nproc", "2"});
  CHECK(fitted["unlabelled_images"] == 321);
  CHECK(fitted["held_out_images"] == 9);
  CHECK(fields_of({"eval", file, "--test",
                   write_tints(tiny, "new", {30, 30, 30})})["classifier_mean_class_top1"] > 95);
  tiny.scratch().write("new/0/seen.png", read_file(pool / "0/150.png"));
  CHECK(fields_of({"eval", file, "--test", tiny / "new"})["overlap_images"] == 1);

  // Labels that follow from nothing cannot be predicted, though each has copies to come back from.
  labels = first_of_each(pool, 2, 30);
  for (int i = 0; auto& [path, label] : labels) {
    label = std::to_string(Random(++i, Purpose::sampling).below(2));
    for (int copy = 0; copy < 3; ++copy)
      tiny.scratch().write(fmt::format("pool/{}-{}.png", i, copy), read_file(path));
  }
  write_labels(tiny, labels);
  CHECK(fields_of(fit)["expected_top1"] < 70);

  // Labels that cut across the clusters do better alone.
  for (auto& [path, label] : labels) {
    const std::vector<uint8_t> pixels = image::decode(read_file(path)).pixels;
    label =
        std::reduce(pixels.begin(), pixels.end(), 0.0) > 154.5 * pixels.size() ? "light" : "dark";
  }
  write_labels(tiny, labels);
  CHECK(fields_of(fit)["unlabelled_images"] == 0);

  CHECK_THAT(succeed({"fit", source, tiny / "new", "-o", file, "--unlabelled", tiny / "new"}).err,
             ContainsSubstring("all labelled already"));
  CHECK_THAT(refuse(fit + Arguments{"--pooling", "patches"}),
             ContainsSubstring("leave out --pooling"));
}

TEST_CASE("curate goes on from the labels so far, finds a rare class, and lists a wrong label") {
  const TinyRun tiny;
  const fs::path pool = write_tints(tiny, "pool", {300, 40, 4});
  std::map<std::string, std::string> labels = first_of_each(pool, 2, 15);
  labels.at(pool / "0/007.png") = "1";
  const Arguments curate = {"curate",
                            untrained(tiny),
                            pool,
                            "-o",
                            tiny / "out",
                            "--labelled",
                            write_labels(tiny, labels),
                            "--select"};
  succeed(curate + Arguments{"8", "--nproc", "2"});
  std::set<std::string> classes;
  const std::vector<dataset::Fields> selected = rows_of(tiny / "out/selected.csv");
  CHECK(selected.at(0) == dataset::Fields{"path", "label"});
  REQUIRE(selected.size() == 1 + 8 + labels.size());
  for (const dataset::Fields& row : std::span(selected).subspan(1, 8))
    classes.insert(class_of(row[0]));
  CHECK(classes.contains("2"));
  const std::vector<dataset::Fields> issues = rows_of(tiny / "out/label_issues.csv");
  REQUIRE(issues.size() == 2);
  CHECK(dataset::Fields(issues[1].begin(), issues[1].end() - 1) ==
        dataset::Fields{pool / "0/007.png", "1", "0"});

  // A skipped image is not offered again, unless the others are too few.
  labels[selected[1][0]] = "?";
  write_labels(tiny, labels);
  for (const auto& [count, of_skipped] : {std::pair("313", "?"), {"314", ""}}) {
    succeed(curate + Arguments{count});
    const std::vector<dataset::Fields> rows = rows_of(tiny / "out/selected.csv");
    std::map<std::string, std::string> all;
    for (const dataset::Fields& row : rows | std::views::drop(1))
      all[row[0]] = row.size() > 1 ? row[1] : "";
    CHECK((all.size() == 344 && rows.size() == 345));
    CHECK(all.at(selected[1][0]) == of_skipped);
    CHECK(all.at(pool / "1/003.png") == "1");
  }
  CHECK_THAT(refuse(curate + Arguments{"315"}), ContainsSubstring("of 314 unlabelled images"));
}

TEST_CASE("selected tiles, and images in shards, can be labelled for fit") {
  const bool are_tiles = GENERATE(false, true);
  const TinyRun tiny;
  const fs::path source = untrained(tiny);
  const fs::path images = are_tiles ? tiny.images() : tiny / "shards";
  if (!are_tiles) REQUIRE(run(swav_train({"pack", tiny.images(), "-o", images})).status == 0);
  const Arguments flags = {"--tile", are_tiles ? "16" : "0"};
  const Arguments curate =
      Arguments{"curate", source, images, "-o", tiny / "out", "--select", "6"} + flags;
  succeed(curate);
  std::map<std::string, std::string> labels;
  for (const dataset::Fields& row : rows_of(tiny / "out/selected.csv") | std::views::drop(1))
    labels.emplace(row[0], std::to_string(labels.size() % 2));
  const fs::path table = write_labels(tiny, labels);
  const Arguments fit = Arguments{"fit", source, table, "-o", tiny / "model"} + flags;
  // Beside the table lie other files with the names of those in the shards.
  for (const auto& [name, label] : labels) {
    if (!are_tiles) tiny.scratch().write("old/" + name, "not an image");
  }
  CHECK(fields_of(fit + Arguments{"--unlabelled", images / "."})["train_images"] == 6);
  if (are_tiles) CHECK_THAT(refuse(fit), ContainsSubstring("give their scenes"));
  CHECK_THAT(succeed(curate + Arguments{"--labelled", table}).err,
             ContainsSubstring("6 could not be checked"));
  const std::vector<dataset::Fields> rows = rows_of(tiny / "out/selected.csv");
  REQUIRE(rows.size() == 13);
  for (const dataset::Fields& row : std::span(rows).subspan(1, 6))
    CHECK_FALSE(labels.contains(row[0]));
}

TEST_CASE("the groups of unlabelled images reach the table of labels and the folds") {
  const TinyRun tiny;
  const fs::path source = untrained(tiny);
  std::string text = "path,group\n";
  for (int i = 0;
       const auto& [path, label] : first_of_each(write_tints(tiny, "pool", {30, 30}), 2, 30))
    text += fmt::format("{},site{}\n", path, i++ / 10);
  const fs::path images = tiny.scratch().write("sites.csv", text + "broken.png,site0\n");
  succeed({"curate", source, images, "-o", tiny / "out", "--select", "30"});
  const Arguments rest = {"-o", tiny / "model", "--unlabelled", images};
  CHECK_THAT(refuse(Arguments{"fit", source, tiny / "out/selected.csv"} + rest),
             ContainsSubstring("fill in its `label` column"));
  text = "path,label,group\n";
  for (const dataset::Fields& row : rows_of(tiny / "out/selected.csv") | std::views::drop(1))
    text += fmt::format("{},{},{}\n", row[0], class_of(row[0]), row.at(2));
  const nlohmann::json fitted =
      fields_of(Arguments{"fit", source, tiny.scratch().write("labels.csv", text)} + rest);
  CHECK(fitted["held_out_groups"] == 6);
  CHECK(fitted["unlabelled_images"] == 30);
}

TEST_CASE("the commands share one cache, so that no image is embedded twice") {
  const TinyRun tiny;
  const fs::path source = untrained(tiny);
  const fs::path file = tiny / "model.safetensors";
  const Arguments cache = {"SWAV_FEATURES=" + (tiny / "cache").string()};
  const Arguments eval = {"eval", source, "--train", tiny.images(), "--test", tiny.test_images()};
  const Outcome first = succeed(eval, cache);
  CHECK_THAT(first.err, ContainsSubstring("embedded 50 images"));
  CHECK(succeed(eval + Arguments{"--nproc", "2", "--batch-size", "7"}, cache).out == first.out);
  const fs::path like = dataset::ImageSet::open(tiny.test_images()).file(0);
  for (const Arguments& command : std::vector<Arguments>{
           eval,
           {"fit", source, tiny.test_images(), "-o", file, "--unlabelled", tiny.images(),
            "--pooling", "mean"},
           {"eval", file, "--test", tiny.images()},
           {"cluster", source, tiny.images(), "-k", "3", "-o", tiny / "out"},
           {"curate", file, tiny.images(), "-o", tiny / "out", "--labelled", tiny.test_images()},
           {"search", source, tiny.images(), "--like", like, "-k", "4", "-o",
            tiny / "found.html"}}) {
    CHECK_THAT(succeed(command, cache).err,
               ContainsSubstring("reusing the features of 50") && !ContainsSubstring("embedded"));
  }
  CHECK(occurrences(read_file(tiny / "found.html"), "<img") == 5);
}

}  // namespace swav::test

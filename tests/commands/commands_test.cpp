// embed, cluster and eval, as a user runs them.

#include "tests/commands/commands.h"

#include <cmath>
#include <set>
#include <sstream>

#include <ATen/ops/from_blob.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "dataset/image_set.h"
#include "formats/safetensors.h"
#include "image/image.h"
#include "model/family.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr int64_t feature_count = 32;  // of the tiny backbone

std::vector<std::string> lines_of(const fs::path& file) {
  std::vector<std::string> lines;
  std::istringstream text(read_file(file));
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

at::Tensor read_features(const fs::path& folder, int64_t rows) {
  std::string bytes = read_file(folder / "features.npy");
  REQUIRE_THAT(bytes.substr(0, 128), ContainsSubstring(fmt::format("'shape': ({}, 32)", rows)));
  REQUIRE(std::ssize(bytes) == 128 + rows * feature_count * 4);
  return at::from_blob(&bytes[128], {rows, feature_count}, at::kFloat).clone();
}

}  // namespace

TEST_CASE("export describes a bare weight file, and refuses an incomplete one") {
  const TinyRun tiny;
  formats::Tensors tensors = model::read_weights(tiny.train("run")).tensors;
  formats::write_safetensors(tiny / "bare.safetensors", tensors, {});
  const Arguments command = swav_train(
      {"export", tiny / "bare.safetensors", "-o", tiny / "out.safetensors", "--image-size", "16"});
  REQUIRE(run(command).status == 0);
  const formats::Metadata facts = model::read_weights(tiny / "out.safetensors").metadata;
  CHECK(facts.at("arch") == "resnet10");
  CHECK(facts.at("image_size") == "16");

  tensors.erase("layer3.0.bn2.bias");
  formats::write_safetensors(tiny / "bare.safetensors", tensors, {});
  const Outcome refused = run(command);
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, ContainsSubstring("layer3.0.bn2.bias is missing"));
}

TEST_CASE("embed writes each readable image once and in order, at any batch size and ranks") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  tiny.scratch().write("shapes/train/0 cut off.png", "\x89PNG\r\n\x1a\n");
  const Outcome outcome = succeed({"embed", source, tiny.images(), "-o", tiny / "one"});
  CHECK_THAT(outcome.err,
             ContainsSubstring("0 cut off.png") && ContainsSubstring("whole image at 16"));
  succeed(
      {"embed", source, tiny.images(), "-o", tiny / "three", "--batch-size", "7", "--nproc", "3"});

  const at::Tensor features = read_features(tiny / "one", 50);
  CHECK(relative_error(read_features(tiny / "three", 50), features) < 1e-5);
  for (const char* folder : {"one", "three"}) {
    const std::vector<std::string> rows = lines_of(tiny / folder / "images.csv");
    REQUIRE(rows.size() == 51);
    CHECK(rows[0] == "path,cluster,score");
    for (int image = 0; image < 50; ++image)
      CHECK(rows[image + 1].starts_with(images.file(image).string() + ','));
  }

  // An export keeps the run's size and normalisation, and an image's row follows its file.
  REQUIRE(run(swav_train({"export", source, "-o", tiny / "backbone.safetensors"})).status == 0);
  const fs::path odd = tiny.scratch().write("odd/a, \"b\".png", read_file(images.file(17)));
  succeed({"embed", tiny / "backbone.safetensors", tiny / "odd", "-o", tiny / "one"});
  CHECK(relative_error(read_features(tiny / "one", 1)[0], features[17]) < 1e-5);
  CHECK(read_file(tiny / "one/images.csv") ==
        fmt::format("path\n\"{}/a, \"\"b\"\".png\"\n", odd.parent_path().string()));

  tiny.scratch().write("odd/a, \"b\".png", "\x89PNG\r\n\x1a\n");
  CHECK(run(swav_train({"embed", source, tiny / "odd", "-o", tiny / "one"})).status == 2);
  CHECK(read_features(tiny / "one", 1).isfinite().all().item<bool>());
}

TEST_CASE("a tile with one small thing in it gets its row, and only a blank one has none") {
  const TinyRun tiny;
  image::Image slide;
  slide.reshape(96, 32);
  std::ranges::fill(slide.pixels, 240);
  slide.pixels.at(3 * (96 * 10 + 40)) = 20;
  tiny.scratch().write("slides/a.png", image::encode(slide, ".png"));
  succeed({"embed", tiny.train("run"), tiny / "slides", "--tile", "32", "-o", tiny / "out"});
  const std::vector<dataset::Fields> rows = rows_of(tiny / "out/images.csv");
  REQUIRE(rows.size() == 2);
  CHECK(rows[1][0].ends_with("a.png#x32_y0"));
}

TEST_CASE("cluster finds plain groups, numbers them from the largest, and links to them") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  for (int group = 0; group < 3; ++group) {
    for (int copy = 0; copy < 6 - group; ++copy) {
      tiny.scratch().write(fmt::format("copies/{}-{}.png", group, copy),
                           read_file(images.file(20 * group)));
    }
  }
  const Arguments command = {"cluster", source, tiny / "copies", "--links", "-k"};
  succeed(command + Arguments{"2", "-o", tiny / "out"});
  const fs::path note = tiny.scratch().write("out/groups/0/note.txt", "the user's own");
  succeed(command + Arguments{"3", "-o", tiny / "out", "--nproc", "2"});

  const std::vector<std::string> rows = lines_of(tiny / "out/clusters.csv");
  REQUIRE(rows.size() == 16);
  for (const std::string& row : std::span(rows).subspan(1))
    CHECK(row[row.rfind('/') + 1] == row[row.find(',') + 1]);
  std::multiset<fs::path> linked;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(tiny / "out/groups")) {
    if (entry.is_symlink()) linked.insert(fs::canonical(entry));
  }
  CHECK(linked.size() == 15);
  CHECK(fs::exists(note));
  CHECK_THAT(read_file(tiny / "out/gallery.html"), ContainsSubstring("Cluster 2 <small>4 images"));
  CHECK(run(swav_train(command + Arguments{"16", "-o", tiny / "out"})).status == 2);
  CHECK(run(swav_train(command + Arguments{"3", "-o", tiny / "copies/out"})).status == 2);
}

TEST_CASE("eval agrees with the run's own kNN, on any number of ranks, and needs labels") {
  const TinyRun tiny(400);
  const fs::path source = tiny.train("run", {tiny.knn("10 steps")});
  const Arguments command = {"eval", source, "--json", "--train", tiny.images(), "--test"};
  const Outcome one = succeed(command + Arguments{tiny.test_images()});
  const Outcome two = succeed(command + Arguments{tiny.test_images(), "--nproc", "2"});
  CHECK(std::abs(json_number(one.out, "knn_top1") - column(source, "knn_top1").back()) < 1e-2);
  CHECK(json_number(one.out, "chance_top1") == 12.5);
  CHECK(json_number(one.out, "test_images") == 100);
  CHECK(json_number(one.out, "linear_top1") > 12.5);
  for (const char* name : {"knn_top1", "linear_top1", "linear_top5", "train_images"})
    CHECK(std::abs(json_number(two.out, name) - json_number(one.out, name)) <= 1);
  CHECK_THAT(one.err, ContainsSubstring("not the paper's linear protocol"));

  const fs::path flat = fs::directory_iterator(tiny.test_images())->path();
  CHECK(run(swav_train(command + Arguments{flat})).status == 2);
}

}  // namespace swav::test

// What a model sees of a file, through every command that stores or applies that.

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/format.h>

#include "image/crops/renderer.h"
#include "model/family.h"
#include "tests/commands/commands.h"
#include "tests/image/encoders.h"
#include "tests/image/pictures.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr int64_t tiny_features = 32;

at::Tensor embedded(const TinyRun& tiny, const fs::path& source, const fs::path& images,
                    const Arguments& flags = {}) {
  succeed(Arguments{"embed", source, images, "-o", tiny / "embedded"} + flags,
          {"SWAV_FEATURES=" + (tiny / "cache").string()});
  const int64_t rows = std::ssize(rows_of(tiny / "embedded/images.csv")) - 1;
  return read_npy(tiny / "embedded/features.npy", rows, tiny_features);
}

// Two strips that differ only at the left end.
fs::path write_strips(const TinyRun& tiny) {
  Image strip = slopes(64, 16);
  tiny.scratch().write("strips/a.png", image::encode(strip, ".png"));
  for (int64_t y = 0; y < 16; ++y) std::fill_n(&strip.pixels[y * 64 * 3], 8 * 3, 255);
  tiny.scratch().write("strips/b.png", image::encode(strip, ".png"));
  return tiny / "strips";
}

// 16-bit frames of a narrow range, whose class is their level alone.
fs::path write_frames(const TinyRun& tiny, const std::string& folder, int count) {
  for (int i = 0; i < count; ++i) {
    std::string pgm = "P5 16 16 65535\n";
    for (int pixel = 0; pixel < 256; ++pixel) {
      const int value = 29'500 + 100 * (i % 2) + (pixel * (i + 3)) % 41;
      pgm += {static_cast<char>(value >> 8), static_cast<char>(value & 255)};
    }
    tiny.scratch().write(fmt::format("{}/{}/{:02}.pgm", folder, i % 2 == 0 ? "cold" : "warm", i),
                         pgm);
  }
  return tiny / folder;
}

}  // namespace

TEST_CASE("the default view is all of an image, and every export keeps the view") {
  const TinyRun tiny;
  const fs::path strips = write_strips(tiny);
  const bool is_whole = GENERATE(true, false);
  const fs::path run_folder =
      tiny.train("run", is_whole ? Arguments() : Arguments{"data.view=center"});
  const at::Tensor own = embedded(tiny, run_folder, strips);
  CHECK(own[0].equal(own[1]) != is_whole);
  for (const char* name : {"weights.safetensors", "weights.pth"}) {
    REQUIRE(run(swav_train({"export", run_folder, "-o", tiny / name})).status == 0);
    CHECK(embedded(tiny, tiny / name, strips).equal(own));
  }
  const at::Tensor other =
      embedded(tiny, run_folder, strips, {"--view", is_whole ? "center" : "whole"});
  CHECK(other[0].equal(other[1]) == is_whole);
  if (!is_whole) return;
  CHECK(embedded(tiny, run_folder, strips, {"--resize", "16"}).equal(other));
  CHECK_THAT(
      refuse({"embed", run_folder, strips, "-o", tiny / "no", "--resize", "20", "--view", "whole"}),
      ContainsSubstring("--resize is for a center crop"));
}

TEST_CASE("a teacher has the run's view, whichever it was stored with") {
  const TinyRun tiny;
  const fs::path teacher = tiny.train("teacher", {"data.view=center"});
  const fs::path student = tiny.train(
      "student",
      {"method={name: distill, teacher: " + teacher.string() + "}", "train.length=1steps"});
  CHECK_THAT(model::read_weights(student).metadata.at("teacher_spec"),
             ContainsSubstring("view: whole"));
}

TEST_CASE("the scale of deep images is measured once, and stays with the model") {
  const TinyRun tiny;
  const fs::path frames = write_frames(tiny, "frames", 24);
  const Arguments on_frames = {"data.path=" + frames.string()};
  const fs::path classifier = tiny / "classifier.safetensors";
  succeed({"fit", tiny.train("photos"), frames, "-o", classifier});
  for (const fs::path& source : {tiny.train("run", on_frames), classifier}) {
    CAPTURE(source);
    CHECK(model::read_weights(source).metadata.at("value_range") == "[29493, 29647]");
    const at::Tensor all = embedded(tiny, source, frames);
    CHECK(embedded(tiny, source, frames / "warm").allclose(all.slice(0, 12), 0, 1e-4));
  }
  succeed({"predict", classifier, frames / "warm/01.pgm", "-o", tiny / "one"});
  CHECK(rows_of(tiny / "one/predictions.csv").at(1).at(1) == "warm");

  // A resumed run keeps it, although its images now have another.
  fs::remove_all(frames / "warm");
  tiny.train("run", on_frames + Arguments{"train.length=12steps", "--force-resume"});
  CHECK(model::read_weights(tiny / "run").metadata.at("value_range") == "[29493, 29647]");
}

TEST_CASE("bands that a model would not see are refused, unless they are to be dropped") {
  const TinyRun tiny;
  for (int i = 0; i < 12; ++i) {
    tiny.scratch().write(fmt::format("bands/{}.tif", i),
                         tiff_file(16, 16, std::string(size_t{256} * 5, static_cast<char>(i)),
                                   {PHOTOMETRIC_MINISBLACK, 5}));
  }
  const Outcome training = tiny.attempt("refused", {"data.path=" + (tiny / "bands").string()});
  CHECK(training.status == 2);
  CHECK_THAT(training.err, ContainsSubstring("data.channels=all"));
  const fs::path run_folder = tiny.train("run");
  CHECK_THAT(refuse({"embed", run_folder, tiny / "bands", "-o", tiny / "no"}),
             ContainsSubstring("4 further bands"));
  CHECK(embedded(tiny, run_folder, tiny / "bands", {"--extra-bands", "drop"}).size(0) == 12);
  CHECK(run(swav_train({"pack", tiny / "bands", "-o", tiny / "shards"})).status == 0);
}

TEST_CASE("small objects on a plain background are duplicates only if they are the same") {
  const TinyRun tiny;
  const auto write = [&](const std::string& name, const fs::path& object, int left) {
    const Image small = image::decode(read_file(object));
    Image picture{256, 256, std::vector<uint8_t>(size_t{256} * 256 * 3)};
    for (int64_t y = 0; y < small.height; ++y) {
      std::copy_n(&small.pixels[y * small.width * 3], small.width * 3,
                  &picture.pixels[((y + 100) * 256 + left) * 3]);
    }
    tiny.scratch().write("parts/" + name,
                         image::encode(picture, fs::path(name).extension().string()));
  };
  const dataset::ImageSet objects = dataset::ImageSet::open(tiny.images());
  for (int i = 0; i < 20; ++i) write(fmt::format("{:02}.png", i), objects.file(i), 100);
  write("copy.jpg", objects.file(3), 100);
  write("moved.png", objects.file(5), 180);
  succeed({"curate", tiny.train("run"), tiny / "parts", "-o", tiny / "out"},
          {"SWAV_FEATURES=" + (tiny / "cache").string()});
  CHECK(rows_of(tiny / "out/duplicates.csv").size() == 3);
  CHECK_THAT(read_file(tiny / "out/duplicates.csv"),
             ContainsSubstring("03.png") && ContainsSubstring("copy.jpg"));
}

}  // namespace swav::test

#include "outputs/outputs.h"

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "tests/commands/commands.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

void write_output(const Scratch& scratch, std::string_view text) {
  const commands::OutputFile output(scratch / "out/clusters.csv", {});
  write_atomically(scratch / "out/clusters.csv", text);
}

}  // namespace

TEST_CASE("an output is replaced only while it is as it was written") {
  const Scratch scratch;
  write_output(scratch, "path,cluster\na.png,1\n");
  write_output(scratch, "path,cluster\na.png,2\n");
  fs::copy(scratch / "out", scratch / "copy");
  CHECK_NOTHROW(commands::OutputFile(scratch / "copy/clusters.csv", {}));
  const fs::path edited = scratch.write("out/clusters.csv", "path,cluster\na.png,3\n");
  CHECK_THROWS_WITH(write_output(scratch, ""), ContainsSubstring("clusters.csv has been changed"));
  CHECK(read_file(edited) == "path,cluster\na.png,3\n");
  fs::remove(edited);
  CHECK_NOTHROW(write_output(scratch, "path,cluster\n"));
}

TEST_CASE("without a manifest, nothing is lost") {
  const Scratch scratch;
  scratch.write("out/clusters.csv", "path,cluster,my label\na.png,1,cat\n");
  CHECK_THROWS_WITH(write_output(scratch, ""), ContainsSubstring("is not as swav-train writes it"));
  const std::string earlier = "path,cluster\na.png,1\n";
  scratch.write("out/clusters.csv", earlier);
  SECTION("the same result leaves no copy") {
    write_output(scratch, earlier);
    CHECK_FALSE(fs::exists(scratch / "out" / backup_folder));
  }
  SECTION("another result keeps the earlier one") {
    write_output(scratch, "path,cluster\na.png,2\n");
    CHECK(read_file(scratch / "out" / backup_folder / "clusters.csv") == earlier);
  }
}

TEST_CASE("an input is never an output, by any path") {
  const Scratch scratch;
  write_output(scratch, "path,cluster\n");
  fs::create_directory_symlink(scratch / "out", scratch / "link");
  CHECK_THROWS_WITH(
      commands::OutputFile(scratch / "link/clusters.csv", {scratch / "out/clusters.csv"}),
      ContainsSubstring("is an input"));
}

TEST_CASE("a command that fails leaves its folder fit for the next") {
  const Scratch scratch;
  const auto fail = [&] {
    const commands::OutputFile output(scratch / "out/clusters.csv", {});
    write_atomically(scratch / "out/clusters.csv", "path,cluster\na.png,1\n");
    throw Error("the disk is full");
  };
  CHECK_THROWS_WITH(fail(), "the disk is full");
  CHECK_NOTHROW(write_output(scratch, "path,cluster\n"));
}

TEST_CASE("a manifest keeps any name") {
  const Scratch scratch;
  const std::string name = GENERATE("a b", "50%20.png", "line\nbreak", " #\xff\\");
  change_manifest(scratch.path(), [&](Manifest& manifest) { manifest[name] = {7}; });
  CHECK(read_manifest(scratch.path()).at(name).digest == 7);
}

TEST_CASE("every command keeps a file that was edited since it wrote it") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run", {"model.stem=imagenet"});
  setenv("SWAV_FEATURES", (tiny / "cache").c_str(), /*overwrite=*/1);
  const fs::path model = tiny / "fit/model.safetensors";
  const std::vector<std::pair<Arguments, fs::path>> commands = {
      {{"fit", source, tiny.images(), "-o", model}, model},
      {{"embed", source, tiny.images(), "-o", tiny / "embed"}, "embed/images.csv"},
      {{"cluster", source, tiny.images(), "-k", "2", "--links", "-o", tiny / "cluster"},
       "cluster/clusters.csv"},
      {{"curate", source, tiny.images(), "-o", tiny / "curate"}, "curate/outliers.csv"},
      {{"predict", model, tiny.images(), "-o", tiny / "predict"}, "predict/predictions.csv"},
      {{"export", model, "-o", tiny / "model.onnx"}, "model.onnx"},
      {{"export", model, "--hub", "-o", tiny / "hub"}, "hub/config.json"},
      {{"preview", source / "config.yaml", "-o", tiny / "crops.png"}, "crops.png"}};
  for (const auto& [command, file] : commands) {
    CAPTURE(command);
    REQUIRE(run(swav_train(command)).status == 0);
    const std::string written = read_file(tiny / file);
    tiny.scratch().write(file, written + "\n");
    CHECK_THAT(refuse(command), ContainsSubstring(file.native() + " has been changed"));
    CHECK(read_file(tiny / file) == written + "\n");
    tiny.scratch().write(file, written);
    CHECK(run(swav_train(command)).status == 0);
  }
}

TEST_CASE("predictions among the images are not read back, and replace nobody's masks") {
  const TinyRun tiny;
  const fs::path model =
      tiny.train("run", TinyTask(tiny, "light").arguments + Arguments{"train.length=1step"});
  const auto before = dataset::ImageSet::open(tiny.images());
  succeed({"predict", model, tiny.images(), "-o", tiny.images() / "out"});
  CHECK(dataset::ImageSet::open(tiny.images()).size() == before.size());

  const fs::path drawn =
      tiny.scratch().write("data/masks" / before.file(3).filename(), "the truth");
  CHECK_THAT(refuse({"predict", model, tiny.images(), "-o", tiny / "data"}),
             ContainsSubstring(drawn));
  CHECK(read_file(drawn) == "the truth");
}

TEST_CASE("files that are made to be shared name no local folder") {
  const TinyRun tiny;
  const fs::path student =
      tiny.train("student", tiny_method("distill") +
                                Arguments{"method.teacher=" + tiny.train("teacher").string()});
  succeed({"fit", student, tiny.images(), "-o", tiny / "fitted.safetensors"});
  for (const char* name : {"a.safetensors", "a.pth", "a.onnx"})
    REQUIRE(run(swav_train({"export", student, "-o", tiny / name})).status == 0);
  REQUIRE(run(swav_train({"report", student})).status == 0);
  succeed({"predict", tiny / "fitted.safetensors", tiny.images(), "-o", tiny / "out"});
  succeed({"cluster", student, tiny.images(), "-k", "2", "-o", tiny / "out"});
  for (const char* name : {"fitted.safetensors", "a.safetensors", "a.pth", "a.onnx",
                           "student/report.html", "out/predictions.html", "out/gallery.html"})
    CHECK(occurrences(read_file(tiny / name), tiny.scratch().path().filename().native()) == 0);
}

TEST_CASE("the feature cache clears away only its own files") {
  const TinyRun tiny;
  const fs::path own = tiny.scratch().write("cache/0123456789abcdef/1700000000000000-7.npy", "old");
  const fs::path other = tiny.scratch().write("cache/0123456789abcdef/notes.npy", "mine");
  for (const fs::path& file : {own, other})
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::years(1));
  succeed({"curate", tiny.train("run"), tiny.images(), "-o", tiny / "out"},
          {"SWAV_FEATURES=" + (tiny / "cache").string()});
  CHECK_FALSE(fs::exists(own));
  CHECK(fs::exists(other));
}

TEST_CASE("the config.yaml of a copied run continues the copy") {
  const TinyRun tiny;
  const fs::path first = tiny.train("run", {"train.length=2steps"});
  fs::copy(first, tiny / "copy", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  REQUIRE(run(swav_train({tiny / "copy/config.yaml", "train.length=3steps"})).status == 0);
  CHECK(fs::exists(checkpoint::checkpoint_path(tiny / "copy", 3)));
  CHECK_FALSE(fs::exists(checkpoint::checkpoint_path(first, 3)));
}

}  // namespace swav::test

// fit, predict, search, curate and export, as a user runs them.

#include <fstream>
#include <map>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <nlohmann/json.hpp>

#include "image/crops/renderer.h"
#include "image/decode.h"
#include "model/family.h"
#include "tests/commands/commands.h"
#include "tests/support/tensors.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string enlarged_jpeg(const fs::path& file) {
  const image::Image whole = image::decode(read_file(file));
  image::Image copy;
  copy.reshape(48, 48);
  image::Renderer().render(whole, image::crop_for(image::View::whole(48), whole),
                           copy.pixels.data());
  return image::encode(copy, ".jpg");
}

std::string stripes_png() {
  image::Image picture;
  picture.reshape(32, 32);
  for (size_t i = 0; i < picture.pixels.size(); ++i) picture.pixels[i] = i / 6 % 2 == 0 ? 255 : 0;
  return image::encode(picture, ".png");
}

}  // namespace

TEST_CASE("fit makes a source whose predictions are as good as it said, on any number of ranks") {
  const TinyRun tiny(400);
  const fs::path source = tiny.train("run");
  const fs::path fitted = tiny / "new/model.safetensors";
  const Outcome said = succeed({"fit", source, tiny.images(), "-o", fitted, "--json"});
  const Outcome table = succeed({"fit", source, tiny.images(), "-o", tiny / "two", "--nproc", "2"});
  CHECK_THAT(table.out, ContainsSubstring("expected accuracy: ") && ContainsSubstring("taken for"));
  CHECK(relative_error(model::read_weights(tiny / "two").tensors.at("fc.weight"),
                       model::read_weights(fitted).tensors.at("fc.weight")) < 0.05);
  const double top1 = json_number(
      succeed({"eval", fitted, "--test", tiny.test_images(), "--json"}).out, "classifier_top1");
  CHECK(top1 > 20);
  CHECK(std::abs(top1 - json_number(said.out, "expected_top1")) < 15);

  succeed({"predict", fitted, tiny.test_images(), "-o", tiny / "out", "--nproc", "2"});
  const std::vector<dataset::Fields> rows = rows_of(tiny / "out/predictions.csv");
  REQUIRE(rows.size() == 101);
  CHECK(rows[0] == dataset::Fields{"path", "class", "probability"});
  const auto body = std::span(rows).subspan(1);
  CHECK(std::ranges::count_if(body, [](const auto& row) {
          return fs::path(row[0]).parent_path().filename() == row[1];
        }) == std::llround(top1));
  const std::string page = read_file(tiny / "out/predictions.html");
  const fs::path least = std::ranges::min(body, {}, [](const auto& row) { return row[2]; })[0];
  CHECK(page.substr(page.find("title=\"") + 7)
            .starts_with(least.lexically_relative(tiny.test_images()).string()));
}

TEST_CASE("fit keeps any class's name, says what it cannot know, and refuses what cannot work") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  const fs::path fitted = tiny / "model.safetensors";
  tiny.scratch().write("few/=1+1, <b>/a.png", read_file(images.file(0)));
  CHECK_THAT(refuse({"fit", source, tiny / "few", "-o", fitted}), ContainsSubstring("one class"));
  tiny.scratch().write("few/broken/c.png", "\x89PNG\r\n\x1a\n");
  CHECK_THAT(refuse({"fit", source, tiny / "few", "-o", fitted}), ContainsSubstring("one class"));
  CHECK_FALSE(fs::exists(fitted));
  tiny.scratch().write("few/é/b.png", read_file(images.file(40)));
  const Outcome outcome = succeed({"fit", source, tiny / "few", "-o", fitted});
  CHECK_THAT(outcome.out, ContainsSubstring("unknown"));
  CHECK_THAT(outcome.err, ContainsSubstring("leaving out the class broken"));

  succeed({"predict", fitted, tiny / "few", "-o", tiny / "out"});
  const std::vector<dataset::Fields> rows = rows_of(tiny / "out/predictions.csv");
  CHECK(rows.at(1).at(1) == "'=1+1, <b>");
  CHECK(rows.at(2).at(1) == "é");
  CHECK_THAT(read_file(tiny / "out/predictions.html"), !ContainsSubstring("<b>"));
  CHECK_THAT(refuse({"fit", fitted, tiny / "few", "-o", fitted}), ContainsSubstring("is an input"));
  CHECK_THAT(refuse({"fit", source, tiny / "few", "-o", tiny / "m.onnx"}),
             ContainsSubstring("export"));
  CHECK_THAT(refuse({"predict", source, tiny / "few", "-o", tiny / "no"}),
             ContainsSubstring("swav-train fit"));
}

TEST_CASE("search reuses the features that still hold, and no others") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  const Arguments cache = {"SWAV_FEATURES=" + (tiny / "cache").string()};
  const auto search = [&](const fs::path& model, const Arguments& flags = {}) {
    return succeed(
        Arguments{"search", model, tiny.images(), "--like", images.file(7), "--json", "-k", "3"} +
            flags,
        cache);
  };
  const auto first = [](const Outcome& outcome, int place = 0) -> std::string {
    return nlohmann::json::parse(outcome.out).at(place).at("path");
  };
  const Arguments plain = {"search", source, tiny.images(), "--like", images.name(7), "-k", "99"};
  const Outcome unkept = succeed(plain, {"SWAV_FEATURES=" + images.file(0).string()});
  CHECK_THAT(unkept.err, ContainsSubstring("not kept"));
  CHECK(occurrences(unkept.out, "\n") == 50);
  CHECK(unkept.out.starts_with("1.0000\t" + images.file(7).string()));

  succeed({"embed", source, tiny.images(), "-o", tiny / "embedded"}, cache);
  const Outcome reused = succeed(plain, cache);
  CHECK_THAT(reused.err,
             ContainsSubstring("features of 50 images") && !ContainsSubstring("embedded"));
  CHECK(reused.out == unkept.out);
  CHECK(succeed({"search", source, tiny / "embedded", "--like", images.file(7), "-k", "99"}, cache)
            .out == unkept.out);

  // The same size and time of change, as `cp -p` may leave.
  const auto time = fs::last_write_time(images.file(30));
  std::ofstream(images.file(30), std::ios::binary) << read_file(images.file(7));
  fs::last_write_time(images.file(30), time);
  fs::remove(images.file(3));
  tiny.scratch().write("shapes/train/broken.png", "\x89PNG\r\n\x1a\n");
  const Outcome changed = search(source, {"--nproc", "2"});
  CHECK_THAT(changed.err,
             ContainsSubstring("features of 48 images") && ContainsSubstring("embedded 1 image"));
  CHECK(std::set{first(changed), first(changed, 1)} ==
        std::set<std::string>{images.file(7), images.file(30)});
  CHECK_THAT(search(source).err,
             ContainsSubstring("features of 49") && ContainsSubstring("broken.png"));

  CHECK_THAT(search(source, {"--image-size", "20"}).err, !ContainsSubstring("reusing"));
  const fs::path other = tiny.train("other", {"seed=9"});
  succeed({"embed", other, tiny.images(), "-o", tiny / "embedded"}, cache);
  CHECK_THAT(search(source).err, ContainsSubstring("embedded 48 images"));
  CHECK_THAT(refuse({"search", source, tiny.images(), "--like", tiny.images()}),
             ContainsSubstring("name one"));
}

TEST_CASE("curate finds copies and a stranger, and selects each kind of image") {
  const TinyRun tiny(200);
  const fs::path source = tiny.train("run");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  std::set<std::set<std::string>> planted;
  for (int copy = 0; copy < 5; ++copy) {
    const fs::path original = images.file(40 * copy);
    std::set<std::string> group = {original};
    for (int more = 0; more <= copy / 4; ++more)
      group.insert(tiny.scratch().write(fmt::format("shapes/train/{}{}.jpg", copy, more),
                                        enlarged_jpeg(original)));
    planted.insert(group);
  }
  const fs::path stranger = tiny.scratch().write("shapes/train/<i>.png", stripes_png());
  succeed({"curate", source, tiny.images(), "-o", tiny / "out", "--select", "201", "--nproc", "2"});

  std::map<std::string, std::set<std::string>> groups;
  for (const dataset::Fields& row : rows_of(tiny / "out/duplicates.csv"))
    groups[row.at(1)].insert(row[0]);
  CHECK(groups.extract("group").mapped() == std::set<std::string>{"path"});
  CHECK(groups.at("0").size() == 3);
  for (const auto& [number, members] : groups) CHECK(planted.erase(members) == 1);
  CHECK(planted.empty());
  const std::vector<dataset::Fields> outliers = rows_of(tiny / "out/outliers.csv");
  CHECK(outliers.size() == 208);
  CHECK(outliers.at(1).at(0) == stranger);
  const std::vector<dataset::Fields> selected = rows_of(tiny / "out/selected.csv");
  CHECK(std::set(selected.begin(), selected.end()).size() == 202);
  for (const auto& group : groups)
    CHECK(std::ranges::count_if(
              selected, [&](const auto& row) { return group.second.contains(row[0]); }) == 1);
  CHECK_THAT(read_file(tiny / "out/gallery.html"),
             ContainsSubstring("To label first") && !ContainsSubstring("<i>"));

  succeed({"curate", source, stranger, "-o", tiny / "one", "--select", "1"});
  CHECK(rows_of(tiny / "one/outliers.csv").at(1).at(1) == "0.0000");
  CHECK_THAT(refuse({"curate", source, stranger, "-o", tiny / "one", "--select", "2"}),
             ContainsSubstring("lower --select"));
}

TEST_CASE("labels in selected.csv go to fit, and no command replaces what is the user's") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run", {"model.stem=imagenet"});
  setenv("SWAV_FEATURES", (tiny / "cache").c_str(), /*overwrite=*/1);
  const Arguments curate = {"curate", source, tiny.images(), "-o", tiny / "out", "--select", "12"};
  succeed(curate);
  std::string text = "path,label\n";
  const std::vector<dataset::Fields> rows = rows_of(tiny / "out/selected.csv");
  for (size_t row = 1; row < rows.size(); ++row)
    text += fmt::format("{},{}\n", rows[row][0], row > 8 ? "" : std::to_string(row % 2));
  const fs::path labels = tiny.scratch().write("out/selected.csv", text);
  CHECK(json_number(succeed({"fit", source, labels, "-o", tiny / "model", "--json"}).out,
                    "train_images") == 8);
  CHECK_THAT(refuse(curate), ContainsSubstring("has been changed"));
  CHECK_THAT(refuse({"fit", source, labels, "-o", labels}), ContainsSubstring("is an input"));
  CHECK(read_file(labels) == text);
  tiny.scratch().write("project/config.json", "{}");
  CHECK_THAT(refuse({"export", source, "-o", tiny / "project", "--hub"}),
             ContainsSubstring("config.json"));
}

TEST_CASE("an export keeps a head that was trained with labels, and no other, unless it is told") {
  const TinyRun tiny;
  const fs::path pretrained = tiny.train("run");
  const fs::path classifier = tiny / "classifier.safetensors";
  succeed({"fit", pretrained, tiny.images(), "-o", classifier});
  const auto exports = [&](const fs::path& source, const Arguments& flags, const char* tensor) {
    const fs::path file = tiny / "out.safetensors";
    REQUIRE(run(swav_train(Arguments{"export", source, "-o", file} + flags)).status == 0);
    return model::read_weights(file).tensors.contains(tensor);
  };
  CHECK(exports(classifier, {}, "fc.weight"));
  CHECK_FALSE(exports(classifier, {"--no-head"}, "fc.weight"));
  CHECK_FALSE(exports(pretrained, {}, "prototypes.weight"));
  CHECK(exports(pretrained, {"--with-head"}, "prototypes.weight"));
}

TEST_CASE("a model card names the teacher and its licence, and replaces nobody's README") {
  const TinyRun tiny;
  const Arguments shape = {"model.stem=imagenet"};
  REQUIRE(run(swav_train({"export", tiny.train("first", shape), "-o", tiny / "teacher", "--hub"}))
              .status == 0);
  const fs::path student =
      tiny.train("student", shape + tiny_method("distill") +
                                Arguments{"method.teacher=" + (tiny / "teacher").string()});
  succeed({"fit", student, tiny.images(), "-o", tiny / "model.safetensors"});
  const Arguments command =
      swav_train({"export", tiny / "model.safetensors", "--hub", "-o", tiny / "hub"});
  CHECK_THAT(run(command).err, ContainsSubstring("found no licence"));
  tiny.scratch().write("teacher/README.md",
                       "---\r\nlicense: cc-by-nc-4.0\r\n---\r\nlicense: no\r\n");
  succeed({"fit", student, tiny.images(), "-o", tiny / "model.safetensors"});
  fs::remove_all(tiny / "teacher");
  REQUIRE(run(command).status == 0);
  CHECK_THAT(read_file(tiny / "hub/README.md"),
             ContainsSubstring("| Teacher | `teacher` | `cc-by-nc-4.0` |"));
  tiny.scratch().write("hub/README.md", read_file(tiny / "hub/README.md") + "More words.\n");
  CHECK(run(command).status == 2);
}

}  // namespace swav::test

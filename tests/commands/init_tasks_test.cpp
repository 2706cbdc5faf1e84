// What `init --task` proposes.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "init/timing.h"
#include "tests/commands/commands.h"
#include "tests/commands/init_config.h"
#include "tests/commands/parts.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

using init::read_config;

// 300 square images on a CPU, whose objects all have that share of the side.
init::Inputs task_inputs(const std::string& task, int side, double box) {
  return {.request = {.images = "images", .output = "run", .task = task},
          .count = 300,
          .short_side = side,
          .side = 1.0 * side,
          .annotations = {300, false, {box}, {1}},
          .memory = 8'000'000'000,
          .method = "supervised"};
}

// Writes that variant's annotations, and returns the argument that names them.
std::string write_targets(const TinyRun& tiny, const std::string& variant) {
  const Arguments keys = TinyTask(tiny, variant).arguments;
  return *std::ranges::find_if(
      keys, [](const std::string& key) { return key.starts_with("data.targets"); });
}

}  // namespace

TEST_CASE("a task's config fits any images, boxes and machine") {
  const std::string task = GENERATE(from_range(tasks::trained_names()));
  const int side = GENERATE(8, 200, 4000);
  const double box = GENERATE(0.002, 0.1, 1.0);
  const int gpus = GENERATE(0, 2);
  init::Inputs inputs = task_inputs(task, side, box);
  inputs.request.labelled = "held-out";
  inputs.labelled_count = 50;
  inputs.annotations.are_objects_rare = box < 0.1;
  inputs.gpus = gpus;
  const std::string yaml = config_for(inputs);
  CAPTURE(yaml);
  const train::Settings settings = read_config(yaml);
  CHECK(settings.config.value("method.validation") != "null");
  CHECK((settings.config.value("augment.flip") != "0") ==
        Registry<tasks::Task>::find(task)->is_dense);
  CHECK((settings.method.builder.want == model::Want::maps) ==
        Registry<tasks::Task>::find(task)->is_dense);
  CHECK(settings.length.steps(300 / settings.batch_size) >= 100);
}

TEST_CASE("init fits a detector to the boxes, and its config trains") {
  const TinyRun tiny;
  const std::string targets = write_targets(tiny, "ssd");
  const Outcome made = run(
      swav_train({"init", tiny.images(), "--task", "detection", targets, "model.width=8",
                  "method.head=ssd", "train.length=2steps", "output=" + (tiny / "run").string()}));
  CAPTURE(made.err);
  // The boxes have a side of 0.49 of the images, which are seen at 64 pixels.
  CHECK_THAT(made.out, ContainsSubstring("box_sizes: [31, "));
  CHECK(run(swav_train({tiny.scratch().write("run.yaml", made.out)})).status == 0);
}

TEST_CASE("a new run does not learn from every split of an export, and an old one resumes") {
  const TinyRun tiny;
  for (int i = 0; i < 8; ++i) {
    const Part part = Part{i}.with_defect();
    const char* split = i < 6 ? "train" : "valid";
    tiny.scratch().write(fmt::format("export/{}/images/{}.png", split, i), part.png());
    tiny.scratch().write(fmt::format("export/{}/labels/{}.txt", split, i), part.boxes());
  }
  const auto init = [&](const fs::path& images) {
    return Arguments{"init",
                     images,
                     "--task",
                     "detection",
                     "model.width=8",
                     "train.length=2steps",
                     "output=" + (tiny / "run").string()};
  };
  CHECK_THAT(refuse(init(tiny / "export")), ContainsSubstring("export/train`"));

  const Outcome made = run(swav_train(init(tiny / "export/{train,valid}")));
  CHECK_THAT(made.err, !ContainsSubstring("left out"));
  const Arguments train = {tiny.scratch().write("run.yaml", made.out)};
  const Arguments on_root = train + Arguments{"data.path=" + (tiny / "export").string()};
  CHECK_THAT(refuse(on_root), ContainsSubstring("export/train`"));
  REQUIRE(run(swav_train(train)).status == 0);
  CHECK(run(swav_train(on_root + Arguments{"train.length=3steps"})).status == 0);
}

TEST_CASE("init takes --targets as eval does, and writes a path that holds in any folder") {
  const TinyRun tiny;
  const std::string key = write_targets(tiny, "anchor_free");
  const fs::path given = key.substr(key.find('=') + 1);
  const std::string name = "a: #b" + given.extension().string();
  fs::rename(given, tiny / name);
  const Arguments init =
      Arguments{"env", "-C", tiny / "."} +
      swav_train({"init", tiny.images(), "--task", "detection", "--targets", name, "model.width=8",
                  "train.length=2steps", "output=" + (tiny / "run").string()});
  const Outcome made = run(init);
  CAPTURE(made.err);
  REQUIRE(made.status == 0);
  CHECK(run(swav_train({tiny.scratch().write("run.yaml", made.out)})).status == 0);
  CHECK_THAT(run(init + Arguments{key}).err, ContainsSubstring("give one of them"));
  CHECK_THAT(run(swav_train({"predict", tiny / "run", tiny.images(), "-o", tiny / "out"})).err,
             ContainsSubstring("on the whole image at 64 x 64 pixels (for embeddings, "));
}

TEST_CASE(
    "init finds the names of classes beside --targets, and a segmenter learns from polygons") {
  const TinyRun tiny;
  tiny.scratch().write("export/classes.txt", "crack\n");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  for (int64_t image = 0; image < images.size(); ++image) {
    tiny.scratch().write("export/labels" / fs::path(images.name(image)).replace_extension(".txt"),
                         "0 0.5 0.5 0.52 0.5 0.52 0.52\n");
  }
  const Arguments targets = {"--targets", tiny / "export/labels"};
  const Outcome made =
      run(swav_train(Arguments{"init", tiny.images(), "--task", "segmentation", "model.width=8",
                               "train.length=2steps", "output=" + (tiny / "run").string()} +
                     targets));
  CAPTURE(made.err);
  CHECK_THAT(made.out, ContainsSubstring("export/classes.txt"));
  CHECK_THAT(made.err,
             ContainsSubstring("their pixels: background 99.") && ContainsSubstring("crack 0."));
  REQUIRE(run(swav_train({tiny.scratch().write("run.yaml", made.out)})).status == 0);
  CHECK_THAT(
      succeed(Arguments{"predict", tiny / "run", tiny.images(), "-o", tiny / "out"} + targets).err,
      ContainsSubstring("have ground truth"));
}

TEST_CASE("long boxes cost a detector no resolution where it cannot see whole images anyway") {
  init::Inputs inputs = task_inputs("detection", 512, 0.04);
  inputs.head = "anchor_free";
  const auto side_with = [&](double long_boxes) {
    inputs.annotations.long_boxes = long_boxes;
    return init::choose_sizes(inputs, {3e10}).crop;
  };
  CHECK(side_with(1) < side_with(0.1));
  inputs.reading.tile = 512;
  CHECK(side_with(1) == side_with(0.1));
}

TEST_CASE("in a short time, a segmenter sees more detail if it is pretrained") {
  init::Inputs inputs = task_inputs("segmentation", 512, 0.1);
  const model::Spec spec = model::parse_spec("model: {arch: resnet18}");
  inputs.request.keys = {"model.arch=resnet18"};
  const int from_scratch = init::choose_sizes(inputs, {1e10}).crop;
  inputs.initial = {"resnet18", spec};
  CHECK(init::choose_sizes(inputs, {1e10}).crop > 1.4 * from_scratch);
  // Enlarging adds no detail, so it is not worth the steps.
  inputs.side = inputs.short_side = 192;
  CHECK(init::choose_sizes(inputs, {1e10}).crop <= 192);
}

TEST_CASE("init does not shrink thin objects away, though they are common") {
  const auto crop_for = [](int thickness) {
    const TinyRun tiny;
    constexpr int side = 384;
    std::vector<uint8_t> stripes(size_t{side} * side);
    for (size_t i = 0; i < stripes.size(); ++i) stripes[i] = i % side / thickness % 4 == 1;
    for (int seed = 0; seed < 8; ++seed) {
      tiny.scratch().write(fmt::format("set/images/{}.png", seed),
                           Part{.seed = seed, .width = side, .height = side}.png());
      tiny.scratch().write(fmt::format("set/masks/{}.png", seed),
                           image::encode_mask(stripes, side, side));
    }
    const init::Inputs inputs = init::Inputs::find(
        {.images = tiny / "set/images", .output = "run", .task = "segmentation"});
    return init::choose_sizes(inputs, {1e8}).crop;
  };
  CHECK(crop_for(4) == 384);
  CHECK(crop_for(48) < 192);
}

TEST_CASE("a dense task downloads a ConvNeXt on a CPU, unless its head reshapes a ResNet") {
  const auto [variant, task, head, name] =
      GENERATE(table<std::string, std::string, std::string, std::string>(
          {{"light", "segmentation", "method.decoder=light", "convnext_atto"},
           {"deeplab", "segmentation", "method.decoder=deeplab", "resnet18"},
           {"anchor_free", "detection", "method.head=anchor_free", "convnext_atto"},
           {"ssd", "detection", "method.head=ssd", "resnet18"}}));
  const TinyRun tiny;
  const std::string targets = write_targets(tiny, variant);
  const Outcome outcome = run(swav_train({"init", tiny.images(), "--task", task, "--pretrained",
                                          "device=cpu", head, targets}),
                              {"HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + (tiny / "hub").string()});
  CHECK_THAT(outcome.err, ContainsSubstring("timm/" + name));
}

TEST_CASE("a task fine-tunes a ConvNeXt at a higher learning rate than a transformer") {
  const auto lr_of = [](const std::string& arch, const std::string& task) {
    init::Inputs inputs = task_inputs(task, 200, 0.1);
    inputs.initial = {arch, model::parse_spec("model: {arch: " + arch + "}")};
    return read_config(config_for(inputs)).optim.lr;
  };
  const std::string task = GENERATE("segmentation", "detection");
  CHECK(lr_of("convnext_atto", task) == 1.8e-4);
  CHECK(lr_of("vit_small", task) < 1e-5);
}

}  // namespace swav::test

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "formats/pytorch_file.h"
#include "init/rules.h"
#include "init/timing.h"
#include "tests/commands/init_config.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

using init::read_config;

train::Settings init(const TinyRun& tiny, const Arguments& arguments,
                     const Arguments& environment = {}) {
  const Outcome outcome =
      run(swav_train(Arguments{"init", tiny.images()} + arguments), environment);
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  return read_config(outcome.out);
}

// As with --pretrained on a CPU.
init::Inputs with_downloads(int64_t count) {
  const init::Pretrained student{"resnet", model::parse_spec("model: {arch: resnet18}")};
  const init::Pretrained teacher{"vit",
                                 model::parse_spec("model: {arch: vit_small, patch_size: 14}")};
  return {.request = {.images = "images", .output = "run"},
          .count = count,
          .short_side = 64,
          .memory = 8'000'000'000,
          .method = "distill",
          .initial = student,
          .teachers = {teacher, student}};
}

}  // namespace

TEST_CASE("init's config fits any collection on any machine") {
  const int64_t count = GENERATE(2, 5, 200, 10'000, 20'000'000);
  const int side = GENERATE(3, 32, 100, 4000);
  const int gpus = GENERATE(0, 1, 3);
  const std::string yaml = config_for({.request = {.images = "/my: photos #1\n", .output = "run"},
                                       .count = count,
                                       .short_side = side,
                                       .gpus = gpus,
                                       .memory = 8'000'000'000});
  CAPTURE(yaml);
  const train::Settings settings = read_config(yaml);
  CHECK(settings.data.path == "/my: photos #1\n");
  CHECK(std::ranges::count(yaml, '\n') < 40);
  CHECK(settings.augment.largest_size() <= std::max(side, 8));
  REQUIRE((settings.batch_size >= 2 && settings.batch_size <= count));
  if (gpus > 0 && count >= 200) CHECK(settings.batch_size % gpus == 0);
  const int64_t steps = settings.length.steps(count / settings.batch_size);
  CHECK(steps >= 100);
  if (gpus == 0) CHECK(steps * settings.batch_size < 5'000'000);
  if (gpus == 1 && count > 10'000 && side == 4000) {
    CHECK(settings.model.arch == "resnet50");
    CHECK(settings.augment.crop_count() == 8);
    CHECK_THAT(yaml, ContainsSubstring("queue_length"));
  }
}

TEST_CASE("init splits a ResNet-50's batch of 256 on a 24 GB card, and not on an 80 GB one") {
  const TinyRun tiny(256);
  init::Inputs inputs{.request = {.images = tiny.images(), .output = "run"},
                      .count = 1'000'000,
                      .short_side = 400,
                      .gpus = 1};
  const train::Settings settings = read_config(config_for(inputs));
  REQUIRE((settings.model.arch == "resnet50" && settings.batch_size == 256));
  const train::Job job(settings, 1);
  const dist::World alone;
  const train::Objective objective(job, alone, at::kMeta);
  inputs.memory = int64_t{80} << 30;
  CHECK_FALSE(choose_micro_batch(inputs, job, objective, 256).has_value());
  inputs.memory = int64_t{24} << 30;
  CHECK(choose_micro_batch(inputs, job, objective, 256) == 128);
  CHECK(read_config(config_for(inputs, {.micro_batch = 128})).micro_batch == 128);
}

TEST_CASE("each GPU gets a batch and a budget of its own") {
  const std::string task = GENERATE("", "classification", "segmentation");
  init::Inputs inputs{.request = {.images = "images", .output = "run", .task = task},
                      .count = 1'000'000,
                      .short_side = 400,
                      .side = 400,
                      .gpus = 1,
                      .method = task.empty() ? "swav" : "supervised"};
  const int64_t batch = read_config(config_for(inputs)).batch_size;
  const double values = values_within(inputs, 3600, 1000, 1e7);
  inputs.gpus = 8;
  const train::Settings settings = read_config(config_for(inputs));
  CHECK(settings.batch_size == 8 * batch);
  CHECK(settings.optim.lr <= 4.8);
  CHECK(values_within(inputs, 3600, 1000, 1e7) > 7 * values);
}

TEST_CASE("init's config for a CPU starts with small crops only when time is short") {
  const init::Inputs cifar{.request = {.images = "images", .output = "run"},
                           .count = 50'000,
                           .short_side = 32,
                           .memory = 8'000'000'000};
  const train::Settings usual = read_config(config_for(cifar));
  const auto with_time_for = [&](int64_t steps) {
    const double step = init::Costs::of(cifar, usual).student * usual.batch_size;
    return read_config(config_for(cifar, {steps * step}));
  };
  const int64_t steps_per_epoch = cifar.count / usual.batch_size;
  const train::Settings hurried = with_time_for(4 * steps_per_epoch);
  CHECK(hurried.optim.name == optim::Options::Name::muon);
  CHECK(hurried.length.steps(steps_per_epoch) == 10 * steps_per_epoch);
  CHECK(hurried.small_start.value().until.steps(steps_per_epoch) == 9 * steps_per_epoch);

  const train::Settings patient = with_time_for(100 * steps_per_epoch);
  CHECK_FALSE(patient.small_start.has_value());
  CHECK(patient.length.steps(steps_per_epoch) == 100 * steps_per_epoch);
}

TEST_CASE("thumbnails get the best recipe's network, and larger photos one that timm loads") {
  const int side = GENERATE(32, 48);
  const train::Settings settings =
      read_config(config_for({.request = {.images = "images", .output = "run"},
                              .count = 50'000,
                              .short_side = side,
                              .memory = 8'000'000'000,
                              .method = "simclr"}));
  CHECK(settings.config.value("model.stages") == (side == 32 ? "3" : "4"));
  CHECK(settings.config.value("schedule.name") == (side == 32 ? "polynomial" : "cosine"));
  CHECK(settings.augment.crop_count() == (side == 32 ? 4 : 2));
}

TEST_CASE("init writes a config that draws no advice, and keeps an existing file") {
  const TinyRun tiny(GENERATE(3, 300));
  const Arguments command = swav_train({"init", tiny.images(), "-o", tiny / "a/b.yaml"});
  CHECK_THAT(run(command).err, ContainsSubstring("--from") && ContainsSubstring("--pretrained"));
  const Outcome checked = run(swav_train({tiny / "a/b.yaml", "--dry-run"}));
  CHECK(checked.status == 0);
  CHECK(checked.err.empty());
  CHECK_THAT(checked.out, ContainsSubstring("output: runs/b\n"));
  CHECK(run(command).status == 2);
  CHECK(run(command + Arguments{"--force", "--time", "5 epochs"}).status == 2);
}

TEST_CASE("init continues from weights, for as long as it is given") {
  const TinyRun tiny(64);
  const fs::path source = tiny.train("run", {"augment.mean=[0.1, 0.2, 0.3]", "model.norm=group"});
  const Outcome outcome =
      run(swav_train({"init", tiny.images(), "--from", source, "--time", "100 days"}));
  CHECK_THAT(outcome.err, ContainsSubstring("prototypes") && !ContainsSubstring("fresh"));
  const train::Settings settings = read_config(outcome.out);
  CHECK(settings.model.init == source);
  CHECK(settings.config.value("model.width") == "4");
  CHECK(settings.config.value("model.norm") == "group");
  CHECK(settings.augment.mean[0] == 0.1);
  CHECK(settings.augment.largest_size() == 16);
  CHECK(settings.length.steps(64 / settings.batch_size) > 10'000);
  CHECK(settings.model.head_warmup.amount > 0);
}

TEST_CASE("a student for detailed images sees parts at their own scale, however short the time") {
  init::Inputs inputs = with_downloads(1000);
  inputs.side = inputs.short_side = 320;
  inputs.teachers.pop_back();
  inputs.initial = inputs.teachers.front();
  inputs.keeps_detail = inputs.needs_low_lr = true;
  const train::Settings settings = read_config(config_for(inputs, {1e10}));
  CHECK(settings.augment.largest_size() == 224);
  CHECK(settings.augment.crops.front().scale[0] == 0.49);
  CHECK(settings.config.value("method.patch_weight") == "1");
}

TEST_CASE("a student and its teachers share any budget, and grow with it") {
  const init::Inputs inputs = with_downloads(GENERATE(300, 3'000, 20'000'000));
  int smaller = 0;
  for (const double values : {1e10, 1e11, 1e12, 1e15}) {
    const init::Budget budget{values};
    const train::Settings settings = read_config(config_for(inputs, budget));
    const init::Costs costs = init::Costs::of(inputs, settings);
    const int64_t images = settings.data.sample.value_or(inputs.count);
    const double teachers = budget.inference * costs.teachers * images *
                            std::stoi(settings.config.value("method.turns"));
    const double student =
        costs.student * settings.batch_size * settings.length.steps(images / settings.batch_size);
    CAPTURE(inputs.count, values, teachers, student);
    CHECK(teachers <= 0.35 * values);
    CHECK((teachers + student > 0.9 * values && teachers + student < 1.01 * values));
    CHECK(settings.augment.largest_size() >= std::max(smaller, 64));
    smaller = settings.augment.largest_size();
  }
  CHECK(smaller == 224);
}

TEST_CASE("what is true of the images sets the augmentation") {
  const TinyRun tiny;
  const auto distortion = [&](const Arguments& flags) {
    return init(tiny, flags).augment.crops.front().distortion;
  };
  const image::Distortion usual = distortion({});
  CHECK((usual.turn == 0 && usual.grayscale > 0 && usual.hue > 0));
  const image::Distortion told = distortion({"--any-way-up", "--colour-matters"});
  CHECK((told.turn == 0.75 && told.grayscale == 0 && told.hue * told.jitter_strength <= 0.03));
}

TEST_CASE("init keeps each key, and fits the rest around it") {
  const TinyRun tiny(300);
  const train::Settings settings =
      init(tiny, {"method.name=swav", "model.arch=vit_tiny", "augment.crops.0.size=48",
                  "train.batch_size=64", "train.length=100epochs", "output=my run: #1"});
  CHECK(settings.output == "my run: #1");
  CHECK(settings.config.value("model.patch_size") == "6");
  CHECK(settings.optim.name == optim::Options::Name::adamw);
  CHECK(settings.schedule.warmup == config::steps(20));
  CHECK(init(tiny, {"optim.name=sgd"}).optim.larc.value().trust == 0.001);
  for (const std::string method : {"swav", "simclr", "deepcluster_v2", "supervised"})
    CHECK(init(tiny, {"method.name=" + method}).method.name == method);

  for (const auto& [key, cause] : {std::pair("train.lenght=1step", "train.length"),
                                   {"method.name=distill", "--teacher"},
                                   {"train.batch_size=9000", "300 images"},
                                   {"elsewhere", "key=value"}}) {
    const Outcome outcome = run(swav_train({"init", tiny.images(), key}));
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring(cause));
  }
}

TEST_CASE("DINO warms a new head up on a frozen transformer, and takes over one that is there") {
  const TinyRun tiny;
  const auto continued = [&](const fs::path& source, const std::string& name) {
    const fs::path file = tiny / (name + ".yaml");
    const Outcome outcome = run(
        swav_train({"init", tiny.images(), "--from", source, "method.name=dino", "--labelled",
                    tiny.images(), "monitor.knn.every=40steps", "output=" + (tiny / name).string(),
                    "train.length=40steps", "monitor.report=false", "-o", file}));
    REQUIRE(run(swav_train({file})).status == 0);
    return std::pair(read_config(read_file(file)), outcome.err);
  };
  const auto [first, said] = continued(tiny.train("start", tiny_variant("vit")), "first");
  CHECK_THAT(said, ContainsSubstring("fresh"));
  CHECK(first.model.head_warmup.amount > 0);
  CHECK(first.model.hidden_dim == 0);
  CHECK(first.optim.layer_decay < 1);
  CHECK(first.config.value("method.koleo_weight") == "0.1");
  CHECK_THAT(continued(tiny / "first", "second").second,
             ContainsSubstring("dino_head") && !ContainsSubstring("fresh"));
}

TEST_CASE("DINO gets a lower learning rate on images that its initial weights know") {
  const TinyRun tiny;
  init::Inputs inputs = init::Inputs::find({.images = tiny.images(),
                                            .output = tiny / "run",
                                            .initial = tiny.train("start", tiny_variant("vit")),
                                            .keys = {"method.name=dino"}});
  const auto lr_if = [&](bool is_familiar) {
    inputs.is_familiar = inputs.needs_low_lr = is_familiar;
    return read_config(config_for(inputs)).optim.lr;
  };
  CHECK(lr_if(true) < lr_if(false) / 2);
}

TEST_CASE("weights without SwAV's head teach themselves, as the user says that they are") {
  const TinyRun tiny;
  const fs::path bare = tiny / "bare.pth";
  run(swav_train({"export", tiny.train("start", {"model.stem=small_pool"}), "-o", bare}));
  formats::write_pytorch_file(bare, model::read_weights(bare).tensors);
  const fs::path file = tiny / "own.yaml";
  REQUIRE(run(swav_train({"init", tiny.images(), "--from", bare, "--stem", "small_pool", "--mean",
                          "0.1", "0.2", "0.3", "--image-size", "16", "--labelled", tiny.images(),
                          "output=" + (tiny / "run").string(), "train.length=12steps",
                          "monitor.knn.sample=40", "-o", file}))
              .status == 0);
  REQUIRE(run(swav_train({file, "precision=fp32"})).status == 0);
  CHECK(column(tiny / "run", "teacher_knn_top1") ==
        std::vector{column(tiny / "run", "knn_top1").front()});
}

TEST_CASE("init pins its downloads, and without --pretrained asks nothing of the hub") {
  const TinyRun tiny;
  const Arguments offline = {"HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + (tiny / "hub").string()};
  CHECK_FALSE(init(tiny, {"device=cpu"}, offline).model.init.has_value());
  const Arguments arguments = {"--pretrained", "device=cpu", "--time", "1h"};
  CHECK_THAT(run(swav_train(Arguments{"init", tiny.images()} + arguments), offline).err,
             ContainsSubstring("facebook/dinov2-small"));

  const std::string commit(40, 'a');
  for (const auto& [name, model] :
       {std::pair("facebook--dinov2-small",
                  "{arch: vit_tiny, embed_dim: 8, depth: 4, patch_size: 4}"),
        {"timm--resnet18.a1_in1k", "{}"}}) {
    const fs::path folder = fmt::format("hub/models--{}", name);
    tiny.scratch().write(folder / "refs/main", commit);
    const fs::path snapshot = tiny / folder / "snapshots" / commit;
    fs::create_directories(snapshot);
    run(swav_train({"export", tiny.train(name, {fmt::format("model={}", model)}), "-o",
                    snapshot / "model.safetensors"}));
  }
  const train::Settings settings = init(tiny, arguments, offline);
  CHECK(settings.model.init == "hf:timm/resnet18.a1_in1k@" + commit);
  CHECK_THAT(settings.config.value("method.teacher"),
             ContainsSubstring("hf:facebook/dinov2-small@" + commit));
}

}  // namespace swav::test

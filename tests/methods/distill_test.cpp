#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "dataset/image_set.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

Arguments taught_by(const fs::path& teacher) {
  return {"method.name=distill", "method.teacher=" + teacher.string()};
}

at::Tensor targets_of(const fs::path& run) {
  return final_state(run).at("method.targets").to(at::kFloat);
}

}  // namespace

TEST_CASE("the teacher looks once, and a resume needs neither it nor its file") {
  const TinyRun tiny;
  const fs::path teacher = tiny.train("teacher");
  const Outcome first = tiny.attempt("run", taught_by(teacher));
  CHECK(occurrences(first.err, "the teacher looks at 50 images") == 1);
  const at::Tensor targets = targets_of(tiny / "run");

  fs::remove_all(teacher);
  const Outcome second =
      tiny.attempt("run", taught_by(teacher) + Arguments{"train.length=20steps"});
  CHECK(second.status == 0);
  CHECK_THAT(second.err, !ContainsSubstring("the teacher looks"));
  CHECK(max_error(targets_of(tiny / "run"), targets) == 0);

  const Outcome fresh = tiny.attempt("other", taught_by(teacher));
  CHECK(fresh.status == 2);
  CHECK_THAT(fresh.err, ContainsSubstring("method.teacher"));
}

TEST_CASE("the teacher looks again once an image has been replaced under its name") {
  const TinyRun tiny;
  const Arguments arguments = taught_by(tiny.train("teacher"));
  tiny.train("run", arguments);
  const at::Tensor before = targets_of(tiny / "run");
  const auto images = dataset::ImageSet::open(tiny.images());
  fs::copy_file(images.file(49), images.file(0), fs::copy_options::overwrite_existing);
  const at::Tensor after =
      targets_of(tiny.train("run", arguments + Arguments{"train.length=20steps"}));
  CHECK(max_error(after[0], before[49]) < 0.01);
  CHECK(max_error(after.slice(0, 1), before.slice(0, 1)) < 0.01);
}

TEST_CASE("targets have unit length, and whitening evens out their components") {
  const TinyRun tiny(200);
  const auto spread = [&](const std::string& whitening) {
    const at::Tensor targets = targets_of(tiny.train(
        whitening,
        tiny_method("distill") + Arguments{"method.whitening=" + whitening, "train.length=1step"}));
    CHECK(max_error(targets.square().sum(1), targets.new_ones({200})) < 5e-3);
    const at::Tensor variances = targets.square().mean(0);
    return variances.max().div(variances.min()).item<double>();
  };
  CHECK(spread("1") < 3);  // Scaling the rows to unit length undoes some of it.
  CHECK(spread("0") > 10);
}

TEST_CASE("a transformer and a ResNet teach each other, by their patches too") {
  const TinyRun tiny;
  const Arguments vit = {"model={arch: vit_tiny, embed_dim: 16, depth: 2, patch_size: 4}"};
  const Arguments dense = {"method.patch_weight=1", "optim={name: adamw, lr: 0.01, larc: null}",
                           "train.length=40steps"};
  const fs::path transformer = tiny.train("vit", tiny_method("distill") + vit + dense);
  const Arguments both =
      tiny_method("distill") +
      Arguments{"method.second_teacher=" + transformer.string(), "method.turns=8"};
  for (const fs::path& run : {transformer, tiny.train("resnet", taught_by(transformer) + dense),
                              tiny.train("both", both + dense)}) {
    const std::vector<double> losses = column(run, "loss");
    CAPTURE(run, losses);
    CHECK(losses.front() > 1.5);  // two cosine losses, each near 1
    CHECK(losses.back() < losses.front() - 0.2);
  }
}

TEST_CASE("the head warms up on an unchanged backbone") {
  const TinyRun tiny;
  const fs::path start = tiny.train("start");
  const auto after = [&](const std::string& steps) {
    return final_state(tiny.train(
        steps, taught_by(start) + Arguments{"model.init=" + start.string(),
                                            "model.head_warmup=3steps", "train.length=" + steps}));
  };
  const formats::Tensors first = final_state(start);
  const formats::Tensors warm = after("3steps");
  const formats::Tensors later = after("4steps");
  for (const char* name : {"conv1.weight", "bn1.running_mean"}) {
    CHECK(max_error(warm.at(name), first.at(name)) == 0);
    CHECK(max_error(later.at(name), first.at(name)) > 0);
  }
  CHECK(max_error(warm.at("projection_head.weight"), after("1step").at("projection_head.weight")) >
        0);
}

TEST_CASE("a run that does harm says so, and keeps its start as the best") {
  const TinyRun tiny(400);
  const Arguments shape = {"augment={crops: [{size: 24, count: 2, scale: [0.6, 1]}], blur: 0}",
                           "model={width: 8, stem: small_pool}", "train.batch_size=50"};
  const fs::path start = tiny.train(
      "start", shape + Arguments{"method.name=supervised", "train.length=30epochs", "optim.lr=2"});
  const fs::path run = tiny.train(
      "run",
      shape + taught_by(start) +
          Arguments{"model.init=" + start.string(), "optim={name: adamw, lr: 1, larc: null}",
                    "augment.crops.0.size=8", "monitor={report: true, knn: {start_size: 24}}",
                    "monitor.knn.images=" + tiny.images().string()});
  CHECK(column(run, "teacher_knn_top1") == column(run, "start_knn_top1"));
  CHECK(formats::SafetensorsFile(checkpoint::best_path(run)).header().metadata.at("image_size") ==
        "24");
  CHECK(max_error(best_state(run).at("conv1.weight"), final_state(start).at("conv1.weight")) == 0);
  CHECK_THAT(read_file(run / "report.html"),
             ContainsSubstring("worse than its start, and worse than its teacher"));
}

}  // namespace swav::test

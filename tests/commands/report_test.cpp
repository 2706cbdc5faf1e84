#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/randn.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "dataset/image_set.h"
#include "outputs/html.h"
#include "report/figures.h"
#include "report/verdict.h"
#include "tests/commands/commands.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string headline(const std::string& lines) {
  return report::judge(report::History::parse(lines)).headline;
}

std::string training_line(int step, double loss, double agreement) {
  return fmt::format("{{\"step\":{},\"loss\":{},\"ln_k\":4,\"agreement\":{}}}\n", step, loss,
                     agreement);
}

}  // namespace

TEST_CASE("text stays text, and data becomes base 64") {
  CHECK(html::escape("<a b='c'>&\"é") == "&#60;a b=&#39;c&#39;&#62;&#38;&#34;é");
  CHECK(html::escape("a\xff\x01\xc0\xbc\xe2\x82") == "a������");
  CHECK(html::data_url("a/b", "\xfb\xff\xfeM") == "data:a/b;base64,+//+TQ==");
  CHECK(html::data_url("a/b", "Ma") == "data:a/b;base64,TWE=");
}

TEST_CASE("the verdict follows the metrics and the warnings") {
  const std::string start = training_line(50, 4.1, 0.01);
  const std::string learning = start + training_line(200, 2, 0.7);
  const std::string collapse = "{\"step\":150,\"warning\":\"collapse\"}\n";
  CHECK(headline("{\"ste") == "It is too early to tell");
  CHECK(headline(start) == "The run has not clearly begun to learn");
  CHECK(headline(start + collapse) == "The run has collapsed");
  CHECK(headline(learning + "{\"step\":250,\"lo") == "The run is healthy");
  CHECK(headline(collapse + learning) == "The run is learning, with warnings");
  CHECK(headline(learning + R"({"step":250,"warning":"non_finite"})") ==
        "The run has met non-finite values");
}

TEST_CASE("the verdict allows for the noise of a small set, and cannot know without labels") {
  const std::string learning = training_line(50, 4.1, 0.01) + training_line(200, 2, 0.7);
  const auto scored = [&](int images, double last, std::string_view rivals = "") {
    return headline(
        fmt::format("{{\"step\":0,\"knn_top1\":80{}}}\n{}"
                    "{{\"step\":200,\"knn_top1\":{},\"knn_images\":{}}}\n",
                    rivals, learning, last, images));
  };
  CHECK(scored(2000, 85) == "The result is better than its start");
  CHECK(scored(2000, 75) == "The result is worse than its start");
  CHECK(scored(100, 85) == "The result is no better than its start");
  CHECK(scored(2000, 85, R"(,"start_knn_top1":90)") == "The result is worse than its start");
  CHECK(scored(2000, 85, R"(,"teacher_knn_top1":86,"teacher_size":112)") ==
        "The result is better than its start, and no better than its teacher at 112 pixels");
  const report::Verdict on_another_set =
      report::judge(report::History::parse(learning + R"({"step":0,"knn_top1":40,"knn_set":1}
                                           {"step":100,"knn_top1":70,"knn_set":2}
                                           {"step":200,"knn_top1":90,"knn_set":2})"),
                    /*has_baseline=*/true);
  CHECK(on_another_set.headline == "The result is better than it was at step 100");
  CHECK(on_another_set.mood == report::Verdict::Mood::unsure);
  CHECK_THAT(report::judge(report::History::parse(learning), /*has_baseline=*/true).headline,
             ContainsSubstring("cannot know"));
}

TEST_CASE("with labels, the verdict comes from validation") {
  const std::string falling = "{\"step\":1,\"loss\":2}\n{\"step\":9,\"loss\":0.1}\n";
  const auto validated = [&](std::string_view metrics) {
    return headline(fmt::format("{}{{\"step\":9,\"val_images\":400,{}}}\n", falling, metrics));
  };
  CHECK(validated(R"("val_top1":72,"val_majority_top1":72.6)") ==
        "The model is no better than always naming the commonest class");
  CHECK_THAT(validated(R"("val_top1":75,"val_majority_top1":72.6)"),
             ContainsSubstring("not clearly better"));
  CHECK(validated(R"("val_top1":90,"val_majority_top1":72.6,"val_recall/a":40)") ==
        "The run is healthy");
  CHECK(validated(R"("val_top1":90,"val_majority_top1":72.6,"val_recall/a":0)") ==
        "The model never finds 1 of its classes");
  CHECK(validated(R"("val_miou":60,"val_trivial_miou":33,"val_iou/crack":0)") ==
        "The model never finds 1 of its classes");
  CHECK(validated(R"("val_r2":-0.2)") == "The model is no better than always predicting the mean");
  CHECK(validated(R"("val_r2":0.8)") == "The run is healthy");
  CHECK_THAT(validated(R"("val_map":80,"val_all_seen":1)"),
             ContainsSubstring("own training images"));

  const report::History overfitted =
      report::History::parse(falling + "{\"step\":5,\"val_r2\":0.8}\n{\"step\":9,\"val_r2\":-1}\n");
  CHECK(report::judge(overfitted, false, 5).mood == report::Verdict::Mood::good);
  CHECK(report::judge(overfitted).mood == report::Verdict::Mood::bad);
}

TEST_CASE("a chart stays small and finite for one point, a flat line and a long run") {
  for (const int count : {1, 2, 100'000}) {
    std::vector<report::Point> points;
    points.reserve(count);
    for (int step = 0; step < count; ++step) points.emplace_back(step, 0.0);
    const std::string chart = html::line_chart(points, {});
    CHECK(chart.size() < 8000);
    CHECK_THAT(chart, !ContainsSubstring("nan") && !ContainsSubstring("inf"));
  }
}

TEST_CASE("t-SNE keeps groups together that two main components cannot part") {
  const at::Tensor noise = at::randn({120, 6}, at::detail::createCPUGenerator(1));
  const at::Tensor points = nn::unit_length(at::eye(6).repeat({20, 1}).add(noise, 0.08));
  const at::Tensor places = report::tsne(points);
  const at::Tensor nearest = at::cdist(places, places).fill_diagonal_(1e9).argmin(1);
  for (int64_t point = 0; point < 120; ++point)
    CHECK(nearest[point].item<int64_t>() % 6 == point % 6);
  CHECK(report::tsne(points.slice(0, 0, 1).expand({20, -1})).isfinite().all().item<bool>());
}

TEST_CASE("a run ends with a whole page, on which file names are only text") {
  const TinyRun tiny;
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  for (int image = 0; image < images.size(); ++image)
    fs::rename(images.file(image), tiny.images() / fmt::format("\"><script>{}.png", image));
  const bool has_prototypes = GENERATE(true, false);
  const Arguments arguments = {"monitor.report=true", "--nproc", has_prototypes ? "1" : "2",
                               has_prototypes ? "method.name=swav" : "method.name=simclr"};
  const fs::path file = tiny.train("run", arguments) / "report.html";
  const std::string page = read_file(file);
  for (const char* part : {"card verdict", "RankMe", "Cluster sizes", "Nearest neighbours",
                           "grid-area:", "data:image/png", "data:image/jpeg;base64,/9j/",
                           "&#34;&#62;&#60;script", "batch_size: 12"}) {
    CHECK_THAT(page, ContainsSubstring(part));
  }
  CHECK_THAT(page, ContainsSubstring(has_prototypes ? "nearest prototype" : "k-means"));
  CHECK_THAT(page, !ContainsSubstring("<script") && !ContainsSubstring("http:") &&
                       !ContainsSubstring("https:"));
}

TEST_CASE("a report makes do without images or a checkpoint, and cannot fail a run") {
  const TinyRun tiny;
  fs::create_directories(tiny / "run/report.html/in the way");
  const Outcome outcome = tiny.attempt("run", {"monitor.report=true"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, ContainsSubstring("has no report"));
  fs::remove_all(tiny / "run/report.html");

  const auto page = [&](const Arguments& flags) {
    REQUIRE(run(swav_train(Arguments{"report", tiny / "run"} + flags)).status == 0);
    return read_file(tiny / "run/report.html");
  };
  fs::rename(tiny.images(), tiny / "moved");
  CHECK_THAT(page({}), ContainsSubstring("name them with --images") && ContainsSubstring("Loss"));
  CHECK_THAT(page({"--images", tiny / "moved", "--sample", "1"}), ContainsSubstring("Cluster 0"));
  fs::remove_all(checkpoint::checkpoint_folder(tiny / "run"));
  CHECK_THAT(page({}), ContainsSubstring("no checkpoint yet") && ContainsSubstring("At step 10"));
  CHECK(run(swav_train({"report", tiny / "moved"})).status == 2);
}

TEST_CASE("a report shows the run's own images from any working directory") {
  const TinyRun tiny;
  for (const std::string owner : {"project", "other"}) {
    const fs::path folder = tiny / owner / "photos";
    fs::create_directories(folder);
    const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
    for (int image = 0; image < images.size(); ++image)
      fs::copy(images.file(image), folder / fmt::format("of_{}_{}.png", owner, image));
  }
  succeed_in(tiny / "project", tiny.command("run", {"data.path=photos", "train.length=2steps"}));
  const auto page_from = [&](const std::string& directory) {
    succeed_in(tiny / directory, swav_train({"report", tiny / "run"}));
    return read_file(tiny / "run/report.html");
  };
  CHECK_THAT(page_from("other"), ContainsSubstring("of_project_") &&
                                     !ContainsSubstring("of_other_") &&
                                     !ContainsSubstring("/project/"));
  fs::rename(tiny / "project", tiny / "moved");
  CHECK_THAT(page_from("moved"), ContainsSubstring("of_project_"));
}

TEST_CASE("a report finds the run's held-out images from any working directory") {
  const TinyRun tiny;
  succeed_in(tiny / "shapes", tiny.command("run", {"method.name=supervised", "train.length=2steps",
                                                   "method.validation=test"}));
  succeed_in(tiny / "run", swav_train({"report", "."}));
  CHECK_THAT(read_file(tiny / "run/report.html"), ContainsSubstring("Confusion matrix"));
}

}  // namespace swav::test

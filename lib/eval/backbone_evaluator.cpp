#include <cmath>

#include <ATen/ops/bincount.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "dataset/survey.h"
#include "eval/evaluator.h"
#include "eval/probe.h"

namespace swav::eval {
namespace {

class BackboneEvaluator : public Evaluator {
 public:
  BackboneEvaluator(dataset::ImageSet train, dataset::ImageSet test, KnnRule rule, bool with_probe)
      : train_(std::move(train)),
        test_(std::move(test)),
        classes_(std::ssize(train_.classes())),
        rule_(rule),
        with_probe_(with_probe) {}

  const dataset::ImageSet& images() const override { return test_; }

  uint64_t fingerprint() const override {
    return hash(fmt::format("{} {}", train_.fingerprint(), test_.fingerprint()));
  }

  std::vector<std::string> notes() const override {
    std::vector<std::string> both = train_.notes();
    if (!rule_.skips_nearest) both.insert(both.end(), test_.notes().begin(), test_.notes().end());
    return both;
  }

 private:
  Metrics score(const Extractor& extractor) override {
    const Labelled train = extractor.all(train_).labelled(train_);
    const Labelled test = rule_.skips_nearest ? train : extractor.all(test_).labelled(test_);
    const dist::World& world = extractor.world;
    const auto known = class_sizes(train, train_, world).sum().item<double>();
    const at::Tensor sizes = class_sizes(test, test_, world);
    const auto unknown = sizes.sum().item<double>();
    const bool is_finite = train.features.sum().add(test.features.sum()).isfinite().item<bool>();
    const bool has_diverged = world.agree({!is_finite})[0] != 0;

    const Accuracy knn =
        has_diverged ? Accuracy{NAN, NAN} : weighted_knn(train, test, classes_, rule_, world);
    Metrics metrics = {
        {"knn_top1", knn.top1}, {"knn_top5", knn.top5}, {"knn_chance", 100.0 / classes_}};
    if (!with_probe_) metrics.emplace_back("knn_images", unknown);
    if (!with_probe_ || has_diverged) return metrics;
    log::info("fitting the linear probe");
    const Accuracy linear = linear_probe(train, test, classes_, world);
    metrics.insert(metrics.end(), {{"linear_top1", linear.top1},
                                   {"linear_top5", linear.top5},
                                   {"majority_top1", 100 * sizes.max().item<double>() / unknown},
                                   {"classes", classes_},
                                   {"train_images", known},
                                   {"test_images", unknown}});
    return metrics;
  }

  // Over all ranks, on the CPU.
  at::Tensor class_sizes(const Labelled& own, const dataset::ImageSet& set,
                         const dist::World& world) const {
    at::Tensor sizes = at::bincount(own.labels.cpu(), {}, classes_);
    world.host().sum(sizes);
    if (!sizes.any().item<bool>())
      throw InputError("no image in {} is readable", set.source().string());
    return sizes;
  }

  dataset::ImageSet train_;
  dataset::ImageSet test_;
  int64_t classes_;
  KnnRule rule_;
  bool with_probe_;
};

void require_two_classes(const dataset::ImageSet& set) {
  if (set.classes().size() >= 2) return;
  throw InputError("{} has one class, so any model scores 100%; give it more",
                   set.source().string());
}

}  // namespace

std::unique_ptr<Evaluator> backbone_evaluator(const fs::path& train, const fs::path& test,
                                              const KnnRule& rule, const image::Reading& reading) {
  const dataset::ImageSet known = dataset::ImageSet::open_labelled(train).read_as(reading);
  dataset::ImageSet unknown = dataset::ImageSet::open_labelled(test).read_as(reading);
  unknown.match_classes(known.classes());
  require_two_classes(known);
  if (std::error_code absent; known.fingerprint() == unknown.fingerprint() &&
                              (train == test || fs::equivalent(train, test, absent)))
    log::warn("the test images are the training images, so the scores say nothing about new ones");
  return std::make_unique<BackboneEvaluator>(known, unknown, rule, /*with_probe=*/true);
}

std::unique_ptr<Evaluator> knn_evaluator(const fs::path& train, const std::optional<fs::path>& test,
                                         KnnRule rule, std::optional<int64_t> most,
                                         const image::Reading& reading) {
  const dataset::ImageSet known = dataset::ImageSet::open_labelled(train).read_as(reading);
  dataset::ImageSet unknown =
      test ? dataset::ImageSet::open_labelled(*test).read_as(reading) : known;
  if (test) {
    unknown.match_classes(known.classes());
  } else {
    require_two_classes(known);
  }
  rule.skips_nearest = !test;
  const auto cut = [&](const dataset::ImageSet& set) {
    return most ? dataset::sample(set, *most) : set;
  };
  return std::make_unique<BackboneEvaluator>(cut(known), cut(unknown), rule, /*with_probe=*/false);
}

}  // namespace swav::eval

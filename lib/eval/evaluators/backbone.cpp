#include <cmath>

#include <ATen/ops/bincount.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "dataset/survey.h"
#include "device/feed.h"
#include "eval/evaluator.h"
#include "eval/groups/overlap.h"
#include "eval/probe.h"

namespace swav::eval {
namespace {

class BackboneEvaluator : public Evaluator {
 public:
  // With `groups`, the test images are the training images, and each is classified by the others.
  BackboneEvaluator(dataset::ImageSet train, dataset::ImageSet test, KnnRule rule, bool with_probe,
                    std::vector<int64_t> groups = {})
      : Evaluator(std::move(test)),
        train_(std::move(train)),
        classes_(std::ssize(train_.classes())),
        rule_(rule),
        with_probe_(with_probe),
        groups_(std::move(groups)) {}

  uint64_t fingerprint() const override {
    std::string text = fmt::format("{} {}", train_.fingerprint(), images().fingerprint());
    for (int64_t image = 0; image < std::ssize(groups_); ++image) {
      if (groups_[image] != image) text += fmt::format(" {}:{}", image, groups_[image]);
    }
    return hash(text);
  }

  std::vector<std::string> notes() const override {
    std::vector<std::string> both = train_.notes();
    if (groups_.empty()) std::ranges::copy(images().notes(), std::back_inserter(both));
    return both;
  }

 private:
  Metrics score(const Extractor& extractor) override {
    const FeatureBatch voters = extractor.all(train_);
    const FeatureBatch queries = groups_.empty() ? extractor.all(images()) : voters;
    Labelled train = voters.labelled(train_);
    if (!groups_.empty()) {
      std::vector<int64_t> own = voters.images;
      for (int64_t& image : own) image = groups_[image];
      train.groups = device::upload(own, train.labels.device());
    }
    const Labelled test = groups_.empty() ? queries.labelled(images()) : train;
    const dist::World& world = extractor.world;
    const auto train_images = class_sizes(train, train_, world).sum().item<double>();
    const at::Tensor sizes = class_sizes(test, images(), world);
    const auto test_images = sizes.sum().item<double>();
    const bool is_finite = train.features.sum().add(test.features.sum()).isfinite().item<bool>();
    const bool has_diverged = world.agree({!is_finite})[0] != 0;

    const Accuracy knn =
        has_diverged ? Accuracy{NAN, NAN} : weighted_knn(train, test, classes_, rule_, world);
    Metrics metrics = {
        {"knn_top1", knn.top1}, {"knn_top5", knn.top5}, {"knn_chance", 100.0 / classes_}};
    if (!with_probe_) {
      metrics.insert(metrics.end(),
                     {{"knn_majority", 100 * sizes.max().item<double>() / test_images},
                      {"knn_images", test_images}});
    }
    if (!with_probe_ || has_diverged) return metrics;
    log::info("fitting the linear probe");
    const ProbeResult linear = linear_probe(train, test, classes_, world);
    std::vector<Outcome> outcomes;
    outcomes.reserve(queries.images.size());
    for (const auto* guess = linear.guesses.const_data_ptr<int64_t>();
         const int64_t image : queries.images)
      outcomes.push_back({image, images().label(image), *guess++});
    const Confusion& confusion = note_outcomes(outcomes, world);
    metrics.insert(metrics.end(), {{"linear_top1", linear.top1},
                                   {"linear_top5", linear.top5},
                                   {"majority_top1", confusion.majority_top1()},
                                   {"classes", classes_},
                                   {"train_images", train_images},
                                   {"test_images", test_images}});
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
  int64_t classes_;
  KnnRule rule_;
  bool with_probe_;
  std::vector<int64_t> groups_;
};

void require_two_classes(const dataset::ImageSet& set) {
  if (set.classes().size() >= 2) return;
  throw InputError("{} has one class, so any model scores 100%; give it more",
                   set.source().string());
}

}  // namespace

std::unique_ptr<Evaluator> backbone_evaluator(const fs::path& train, const fs::path& test,
                                              const KnnRule& rule, const image::Reading& reading,
                                              const dist::World& world) {
  const dataset::ImageSet known = dataset::ImageSet::open_labelled(train).read_as(reading);
  dataset::ImageSet unknown = dataset::ImageSet::open_labelled(test).read_as(known.reading());
  unknown.match_classes(known.classes());
  require_two_classes(known);
  auto made = std::make_unique<BackboneEvaluator>(known, unknown, rule, /*with_probe=*/true);
  made->keep_unseen(unseen_in(unknown, known, world));
  return made;
}

std::unique_ptr<Evaluator> knn_evaluator(const fs::path& train, const std::optional<fs::path>& test,
                                         KnnRule rule, std::optional<int64_t> most,
                                         const image::Reading& reading, const dist::World& world) {
  const auto cut = [&](const dataset::ImageSet& set) {
    return most ? dataset::sample(set, *most) : set;
  };
  const dataset::ImageSet known = cut(dataset::ImageSet::open_labelled(train).read_as(reading));
  if (!test) {
    require_two_classes(known);
    return std::make_unique<BackboneEvaluator>(known, known, rule, /*with_probe=*/false,
                                               groups_of(known, world));
  }
  dataset::ImageSet unknown = cut(dataset::ImageSet::open_labelled(*test).read_as(known.reading()));
  unknown.match_classes(known.classes());
  auto made = std::make_unique<BackboneEvaluator>(known, unknown, rule, /*with_probe=*/false);
  made->keep_unseen(unseen_in(unknown, known, world));
  return made;
}

}  // namespace swav::eval

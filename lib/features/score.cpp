#include "features/score.h"

#include <cmath>

#include <ATen/ops/bincount.h>

#include "base/counter.h"
#include "base/error.h"
#include "base/log.h"
#include "eval/probe.h"

namespace swav::features {
namespace {

struct Embedded {
  eval::Labelled own;
  at::Tensor class_sizes;  // over all ranks, on the CPU

  int64_t images() const { return class_sizes.sum().item<int64_t>(); }
};

Embedded embed_labelled(eval::Extractor extractor, const dataset::ImageSet& images, int64_t classes,
                        const std::string& purpose) {
  extractor.world.require_same(purpose + " image list", std::to_string(images.fingerprint()));
  for (const std::string& note : images.notes()) log::warn("{}", note);
  Counter counter(fmt::format("embedding the {} set:", purpose), images.size());
  extractor.progress = counter.listener();
  const eval::FeatureBatch all = extractor.all(images);
  eval::name_broken(all.broken, images, "the scores leave out");
  if (!all.features.sum().isfinite().item<bool>())
    throw Error("the features of {} are not finite; try --precision fp32",
                images.source().string());

  Embedded embedded{all.labelled(images)};
  embedded.class_sizes = at::bincount(embedded.own.labels.cpu(), {}, classes);
  extractor.world.host().sum(embedded.class_sizes);
  if (embedded.images() == 0)
    throw InputError("no image in {} is readable", images.source().string());
  return embedded;
}

const tasks::Head& task_of(const Trained& model) {
  if (!model.task()) {
    throw InputError(
        "these weights have no head that was trained with labels; give only --train and --test "
        "to score the backbone, or export with --with-head");
  }
  return *model.task();
}

dataset::ImageSet open_for_classifier(const Trained& model, const fs::path& test) {
  task_of(model);
  const Classifier& classifier = model.classifier();
  dataset::ImageSet images = dataset::ImageSet::open_labelled(test);
  if (classifier.has_names) {
    images.match_classes(classifier.classes);
  } else if (images.classes().size() != classifier.classes.size()) {
    throw InputError(
        "the classifier has {} outputs without names, and {} has {} classes; give it images of "
        "every class, or add --train to score the backbone",
        classifier.classes.size(), test.string(), images.classes().size());
  }
  return images;
}

tasks::Figures run(tasks::Validation& validation, const Trained& model, eval::Extractor extractor) {
  extractor.world.require_same("test image list", std::to_string(validation.fingerprint()));
  for (const std::string& note : validation.notes()) log::warn("{}", note);
  Counter counter("scoring", validation.images().size());
  extractor.progress = counter.listener();
  tasks::Figures figures = validation.score(task_of(model), extractor);
  for (const auto& [name, value] : figures) {
    if (std::isfinite(value)) continue;
    throw Error("the scores of {} are not finite; try --precision fp32",
                validation.images().source().string());
  }
  return figures;
}

}  // namespace

Scores score(const eval::Extractor& extractor, const fs::path& train, const fs::path& test,
             const eval::KnnRule& rule) {
  const dataset::ImageSet train_set = dataset::ImageSet::open_labelled(train);
  dataset::ImageSet test_set = dataset::ImageSet::open_labelled(test);
  test_set.match_classes(train_set.classes());
  const int64_t classes = std::ssize(train_set.classes());
  if (classes < 2)
    throw InputError("{} has one class, so any model scores 100%; give it more", train.string());
  if (train_set.fingerprint() == test_set.fingerprint() && fs::equivalent(train, test))
    log::warn("the test images are the training images, so the scores say nothing about new ones");

  const Embedded known = embed_labelled(extractor, train_set, classes, "training");
  const Embedded unknown = embed_labelled(extractor, test_set, classes, "test");
  Scores scores{.chance = eval::Accuracy::of_guessing(classes),
                .majority = 100 * unknown.class_sizes.max().item<double>() / unknown.images(),
                .classes = classes,
                .train_images = known.images(),
                .test_images = unknown.images()};
  scores.knn = eval::weighted_knn(known.own, unknown.own, classes, rule, extractor.world);
  log::info("fitting the linear probe");
  scores.linear = eval::linear_probe(known.own, unknown.own, classes, extractor.world);
  return scores;
}

bool can_classify(const Trained& model, const fs::path& test) {
  try {
    open_for_classifier(model, test);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

tasks::Figures score_classifier(const Trained& model, const eval::Extractor& extractor,
                                const fs::path& test) {
  dataset::ImageSet images = open_for_classifier(model, test);
  if (!model.classifier().has_names)
    log::warn("the weights name no classes, so those of {} are taken in order", test.string());
  return run(*tasks::validate_classes(std::move(images)), model, extractor);
}

tasks::Figures score_pairs(const Trained& model, const eval::Extractor& extractor,
                           const fs::path& pairs, double false_accept_rate) {
  return run(*tasks::validate_pairs(pairs, false_accept_rate), model, extractor);
}

}  // namespace swav::features

#include "monitor/knn_monitor.h"

#include "base/log.h"

namespace swav::monitor {

void KnnOptions::read(config::Section section) {
  section.read("train", train, "Labelled images that vote: class folders or a path,label list")
      .harmless();
  section.read("test", test, "Labelled images to classify").harmless();
  section
      .read("every", every, "How often, besides before the first step and at the end",
            config::interval)
      .harmless();
  section.read("neighbours", rule.neighbours, "How many vote", config::between(1, 10'000))
      .harmless();
  section
      .read("temperature", rule.temperature, "A vote's weight is exp(similarity / temperature)",
            config::above(0))
      .harmless();
  if (!train || !test) {
    section.reject(train ? "test" : "train",
                   "is required: a folder with a subfolder for each class");
  }
}

KnnMonitor::KnnMonitor(const KnnOptions& options)
    : train_(dataset::ImageSet::open_labelled(*options.train)),
      test_(dataset::ImageSet::open_labelled(*options.test)),
      rule_(options.rule) {
  test_.match_classes(train_.classes());
  for (const dataset::ImageSet* images : {&train_, &test_}) {
    for (const std::string& note : images->notes()) log::warn("{}", note);
  }
}

eval::Labelled KnnMonitor::embed(const dataset::ImageSet& images,
                                 const eval::Extractor& extractor) const {
  const eval::FeatureBatch all = extractor.all(images);
  if (!has_scored_) eval::name_broken(all.broken, images, "kNN leaves out");
  return all.labelled(images);
}

eval::Accuracy KnnMonitor::score(const eval::Extractor& extractor) {
  const eval::Labelled train = embed(train_, extractor);
  const eval::Labelled test = embed(test_, extractor);
  has_scored_ = true;
  return eval::weighted_knn(train, test, std::ssize(train_.classes()), rule_, extractor.world);
}

}  // namespace swav::monitor

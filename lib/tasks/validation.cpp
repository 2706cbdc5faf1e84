#include "tasks/validation.h"

#include <unordered_map>

#include "base/hash.h"
#include "base/unicode.h"
#include "dataset/sources/storage.h"
#include "dataset/survey.h"

namespace swav::tasks {
namespace {

class FunctionEvaluator : public eval::Evaluator {
 public:
  FunctionEvaluator(dataset::ImageSet images, ScoreFunction score)
      : Evaluator(std::move(images)), score_(std::move(score)) {}

 private:
  eval::Metrics score(const eval::Extractor& extractor) override {
    eval::Metrics metrics = score_(extractor, images());
    if (eval::value_of(metrics, "images") == 0)
      throw InputError("no image in {} is readable", images().source().string());
    return metrics;
  }

  ScoreFunction score_;
};

// Whether a held-out image has the stem of another in training, and so would get that one's
// annotations.
bool has_namesakes(const dataset::ImageSet& training, const fs::path& held_out) {
  const auto stem = [](const dataset::ImageSet& set, int64_t image) {
    return fold(fs::path(set.name(image)).stem().native());
  };
  std::unordered_map<std::string, int64_t> by_stem;
  for (int64_t image = 0; image < training.size(); ++image) by_stem[stem(training, image)] = image;
  const dataset::ImageSet others = dataset::ImageSet::open(held_out);
  for (int64_t image = 0; image < others.size(); ++image) {
    const auto found = by_stem.find(stem(others, image));
    if (found != by_stem.end() &&
        !dataset::storage::is_same_file(others.file(image), training.file(found->second)))
      return true;
  }
  return false;
}

}  // namespace

std::unique_ptr<eval::Evaluator> make_evaluator(dataset::ImageSet images, ScoreFunction score) {
  return std::make_unique<FunctionEvaluator>(std::move(images), std::move(score));
}

void ValidationOptions::read(config::Section section, const std::vector<std::string>& metrics,
                             bool is_dense) {
  section = section.harmless();
  section.read("validation", images, "Held-out images to score, given as data.path is");
  if (is_dense)
    section.read(
        "validation_targets", annotations,
        "Their masks or boxes. The default is data.targets, unless file names repeat between "
        "the two sets, or else the annotations next to the images");
  section.read("validate_every", every, "How often to score them, besides at the end",
               config::interval);
  metric = metrics.front();
  section.choose("keep_best", metric, "The metric that picks best.safetensors", metrics);
  if (annotations && !images)
    section.reject("validation_targets", "needs method.validation, the images that they belong to");
}

void add_evaluator(methods::Validation& validation, const Context& context, std::string_view key,
                   const std::function<std::unique_ptr<eval::Evaluator>()>& open) {
  context.config.blaming(key, [&] {
    dataset::require_readable(validation.evaluators.emplace_back(open())->images());
  });
  const eval::Evaluator& added = *validation.evaluators.back();
  context.world.require_same(key, std::to_string(added.fingerprint()));
  std::ranges::copy(added.notes(), std::back_inserter(context.setup.advice));
}

void ValidationOptions::set_up(const eval::TaskHead& head, const Context& context,
                               bool is_lower_better) const {
  if (!images) return;
  methods::Validation validation{
      .every = every, .metric = metric, .is_lower_better = is_lower_better};
  add_evaluator(validation, context, "method.validation", [&] {
    const image::Reading& reading = context.images.reading();
    if (annotations || !context.targets || has_namesakes(context.images, *images))
      return head.evaluator({*images, annotations, reading});
    try {
      return head.evaluator({*images, context.targets, reading});
    } catch (const InputError&) {
      return head.evaluator({*images, std::nullopt, reading});
    }
  });
  validation.fingerprint =
      hash(fmt::format("{} {}", metric, validation.evaluators[0]->fingerprint()));
  context.setup.validation = std::move(validation);
}

}  // namespace swav::tasks

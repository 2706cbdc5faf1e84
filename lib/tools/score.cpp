#include "tools/score.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "methods/tasks/task.h"

namespace swav::tools {
namespace {

using Scores = std::map<std::string, double>;

// The same figures for a program and for a reader.
struct Results {
  Json fields;
  std::string table;

  void add_heading(const std::string& text) {
    table += fmt::format("{}\n{:<16}{:>7}{:>8}\n", text, "", "top-1", "top-5");
  }

  void add_row(const std::string& name, std::string_view title, eval::Accuracy accuracy) {
    fields[name + "_top1"] = accuracy.top1;
    fields[name + "_top5"] = accuracy.top5;
    table += fmt::format("{:<16}{:>6.1f}%{:>7.1f}%\n", title, accuracy.top1, accuracy.top5);
  }
};

eval::Metrics measure(eval::Evaluator& evaluator, const eval::Extractor& extractor) {
  extractor.world.require_same("test image list", std::to_string(evaluator.fingerprint()));
  for (const std::string& note : evaluator.notes()) log::warn("{}", note);
  eval::Metrics metrics = evaluator.run(extractor);
  for (const auto& [name, value] : metrics) {
    if (std::isfinite(value)) continue;
    throw Error("the scores of {} are not finite; try --precision fp32",
                evaluator.images().source().string());
  }
  return metrics;
}

Scores evaluate(eval::Evaluator& evaluator, const eval::Extractor& extractor) {
  const eval::Metrics metrics = measure(evaluator, extractor);
  return {metrics.begin(), metrics.end()};
}

void add_task(Results& results, const eval::Metrics& metrics) {
  for (const auto& [name, value] : metrics) {
    results.fields[name] = value;
    results.table += fmt::format("{:<24} {:.{}g}\n", printable(name), value, value < 1000 ? 4 : 9);
  }
  results.fields["images"] = std::llround(eval::value_of(metrics, "images"));
}

const model::Head& classifier_of(const model::Model& model) {
  if (model.head && !model.head->outputs.classes.empty()) return *model.head;
  throw InputError(
      "these weights have no head that was trained with labels; give only --train and --test "
      "to score the backbone, or export with --with-head");
}

// One without class names takes the set's classes in sorted order.
dataset::ImageSet open_for_classifier(const model::Model& model, const fs::path& test) {
  const model::Head::Outputs& classifier = classifier_of(model).outputs;
  dataset::ImageSet images = dataset::ImageSet::open_labelled(test).read_as(model.spec.reading);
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

void add_backbone(Results& results, const Scores& scores) {
  const auto count = [&](const std::string& name) { return std::llround(scores.at(name)); };
  results.add_heading(fmt::format("{} classes, {} and {}", count("classes"),
                                  count_of(count("train_images"), "training image"),
                                  count_of(count("test_images"), "test image")));
  results.add_row("knn", "weighted kNN", {scores.at("knn_top1"), scores.at("knn_top5")});
  results.add_row("linear", "linear probe", {scores.at("linear_top1"), scores.at("linear_top5")});
  results.add_row("chance", "chance", eval::Accuracy::of_guessing(count("classes")));
  results.table += fmt::format("{:<16}{:>6.1f}%\n", "commonest class", scores.at("majority_top1"));
  results.fields["majority_top1"] = scores.at("majority_top1");
  for (const char* name : {"classes", "train_images", "test_images"})
    results.fields[name] = count(name);
  log::info(
      "this quick probe fits cached features without augmentation; it is not the paper's linear "
      "protocol, so do not compare it with published scores");
}

void add_classifier(Results& results, const Scores& scores, int64_t classes) {
  if (results.table.empty()) {
    const auto images = static_cast<int64_t>(scores.at("images"));
    results.add_heading(fmt::format("{} classes, {}", classes, count_of(images, "test image")));
    results.add_row("chance", "chance", eval::Accuracy::of_guessing(classes));
    results.fields.update({{"classes", classes}, {"test_images", images}});
  }
  results.add_row("classifier", "classifier", {scores.at("top1"), scores.at("top5")});
  results.fields["classifier_loss"] = scores.at("loss");
  results.fields["classifier_mean_class_top1"] = scores.at("mean_class_top1");
}

void add_pairs(Results& results, const Scores& scores, double false_accept_rate) {
  results.fields.update(scores);
  results.table += fmt::format(
      "pairs: ten-fold accuracy {:.2f}% ± {:.2f}, and {:.2f}% true accepts at a false-accept rate "
      "of {:g}\n",
      scores.at("pair_accuracy"), scores.at("pair_accuracy_std"), scores.at("pair_tar"),
      false_accept_rate);
}

}  // namespace

std::string score(const ScoreRequest& request, const eval::Extractor& extractor) {
  const model::Model& model = extractor.model;
  const auto* task = dynamic_cast<const methods::TaskHead*>(model.head.get());
  if (request.targets && (!task || !task->is_dense()))
    throw InputError(
        "--targets is for weights with a segmentation or detection head; leave it out");
  Scores of_pairs;  // First, so that a mistake in the list is not found after the long work.
  if (!request.pairs.empty()) {
    classifier_of(model);
    of_pairs = evaluate(
        *eval::pair_evaluator(request.pairs, request.false_accept_rate, model.spec.reading),
        extractor);
  }
  Results results;
  if (!request.train.empty()) {
    const auto backbone =
        eval::backbone_evaluator(request.train, request.test, request.rule, model.spec.reading);
    add_backbone(results, evaluate(*backbone, extractor));
  }
  if (task && request.train.empty() && !request.test.empty())
    add_task(results, measure(*task->evaluator({request.test, request.targets, model.spec.reading}),
                              extractor));
  std::optional<dataset::ImageSet> test;
  try {
    if (!request.test.empty() && !task) test = open_for_classifier(model, request.test);
  } catch (const InputError&) {
    if (request.train.empty()) throw;  // Or else the backbone's scores are answer enough.
  }
  if (test) {
    if (!model.head->outputs.has_names)
      log::warn("the weights name no classes, so those of {} are taken in order",
                request.test.string());
    add_classifier(results, evaluate(*eval::classifier_evaluator(*test), extractor),
                   std::ssize(model.head->outputs.classes));
  }
  if (!of_pairs.empty()) add_pairs(results, of_pairs, request.false_accept_rate);
  return request.json ? json_text(results.fields) + '\n' : results.table;
}

}  // namespace swav::tools

#include "score/score.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"
#include "embed/feature_cache.h"
#include "eval/groups/overlap.h"
#include "eval/task_head.h"
#include "score/training_images.h"

namespace swav::commands {
namespace {

using Scores = std::map<std::string, double>;

// The same metrics for a program and for a reader.
struct Results {
  Json fields;
  std::string table;
  std::string by_class;  // of the classifier, or else of the probe

  void add_confusion(const eval::Confusion& confusion) {
    fields.update(confusion.json());
    by_class = confusion.table();
  }

  void add_overlap(const Scores& scores) {
    if (scores.contains("overlap_images"))
      fields["overlap_images"] = std::llround(scores.at("overlap_images"));
  }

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
  dataset::require_readable(evaluator.images());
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
  results.add_overlap({metrics.begin(), metrics.end()});
  results.fields["images"] = std::llround(eval::value_of(metrics, "images"));
}

const eval::TaskHead& labelled_head(const model::Model& model) {
  if (const eval::TaskHead* head = eval::task_head(model)) return *head;
  throw InputError(
      "these weights have no head that was trained with labels; give only --train and --test "
      "to score the backbone, or make a classifier with `swav-train fit`");
}

// Leaves out what the head has seen, as far as the weights tell, and any of `train`.
void leave_out_seen(eval::Evaluator& evaluator, const eval::Extractor& extractor,
                    const ScoreRequest& request) {
  const model::Model& model = extractor.model;
  const dataset::ImageSet& test = evaluator.images();
  std::vector<std::vector<int64_t>> unseen;
  const bool warns = request.train.empty();
  if (!model.training_record.empty()) {
    unseen.push_back(eval::unseen_in(test, model.training_record, warns, extractor.world));
  } else if (const auto own = find_training_images(model, warns, extractor.world)) {
    unseen.push_back(eval::unseen_in(test, *own, extractor.world));
  }
  if (!request.train.empty()) {
    const dataset::ImageSet named =
        dataset::ImageSet::open_labelled(request.train).read_as(test.reading());
    unseen.push_back(eval::unseen_in(test, named, extractor.world));
  }
  if (unseen.empty()) {
    log::info("the images that {} was trained on are not known, so none is left out of the score",
              model.file.string());
  }
  if (request.calibration)
    unseen.push_back(eval::unseen_in(test, *request.calibration, extractor.world));
  if (unseen.empty()) return;
  for (const std::vector<int64_t>& others : std::span(unseen).subspan(1)) {
    std::erase_if(unseen.front(),
                  [&](int64_t image) { return !std::ranges::binary_search(others, image); });
  }
  evaluator.keep_unseen(unseen.front());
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
  results.add_overlap(scores);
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
  results.add_overlap(scores);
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

Results results_of(const ScoreRequest& request, const eval::Extractor& uncached) {
  const eval::Extractor extractor = request.uses_cache ? with_cache(uncached) : uncached;
  const model::Model& model = extractor.model;
  const eval::TaskHead* task = eval::task_head(model);
  if (request.targets && (!task || !task->dense()))
    throw InputError(
        "--targets is for weights with a segmentation, detection or anomaly head; leave it out");
  Scores of_pairs;  // First, so that a mistake in the list is not found after the long work.
  if (!request.pairs.empty()) {
    labelled_head(model);
    of_pairs = evaluate(
        *eval::pair_evaluator(request.pairs, request.false_accept_rate, model.spec.reading),
        extractor);
  }
  Results results;
  if (!request.train.empty()) {
    const auto backbone = eval::backbone_evaluator(request.train, request.test, request.rule,
                                                   model.spec.reading, extractor.world);
    add_backbone(results, evaluate(*backbone, extractor));
    results.add_confusion(backbone->confusion().value());
  }
  std::unique_ptr<eval::Evaluator> evaluator;
  try {
    if (!request.test.empty() && (request.train.empty() || (task && task->is_classifier())))
      evaluator = labelled_head(model).evaluator({.images = request.test,
                                                  .annotations = request.targets,
                                                  .reading = model.spec.reading,
                                                  .normal_class = request.normal_class});
  } catch (const InputError&) {
    if (request.train.empty()) throw;  // Or else the backbone's scores are enough.
  }
  if (evaluator) {
    leave_out_seen(*evaluator, extractor, request);
    if (task->is_classifier()) {
      add_classifier(results, evaluate(*evaluator, extractor), std::ssize(task->outputs.classes));
      results.add_confusion(evaluator->confusion().value());
    } else {
      add_task(results, measure(*evaluator, extractor));
    }
  }
  if (!request.test.empty()) results.fields.emplace("overlap_images", nullptr);
  if (!of_pairs.empty()) add_pairs(results, of_pairs, request.false_accept_rate);
  return results;
}

}  // namespace

std::string score(const ScoreRequest& request, const eval::Extractor& extractor) {
  const Results results = results_of(request, extractor);
  return request.json ? json_text(results.fields) + '\n' : results.table + results.by_class;
}

Json score_fields(const ScoreRequest& request, const eval::Extractor& extractor) {
  return results_of(request, extractor).fields;
}

}  // namespace swav::commands

// Any number of classes an image: a logit for each, with binary cross-entropy.

#include <cmath>

#include <ATen/ops/softplus.h>

#include "dataset/tables/values.h"
#include "tasks/columns.h"

namespace swav::tasks {
namespace {

const weights::Key<weights::Lines> columns_key("columns", "A multi-label head's `method.columns`");

struct MultilabelOptions {
  std::vector<std::string> columns;
  ValidationOptions validation;
};

// As VISSL has it for VOC07: over the positives, the mean of the highest precision at or after
// each. Equal scores count together.
double average_precision(const at::Tensor& scores, const at::Tensor& truth) {
  const auto [sorted, order] = scores.sort(0, /*descending=*/true);
  const at::Tensor hits = truth.take(order);
  const auto* levels = sorted.const_data_ptr<double>();
  auto found = hits.sum().item<double>();
  const double positives = found;
  double best = 0;
  double sum = 0;
  for (int64_t i = sorted.size(0) - 1; i >= 0; --i) {
    if (i + 1 == sorted.size(0) || levels[i] != levels[i + 1])
      best = std::max(best, found / (i + 1));
    sum += best * hits.const_data_ptr<double>()[i];
    found -= hits.const_data_ptr<double>()[i];
  }
  return sum / positives;
}

eval::Metrics score_tags(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const auto [scores, truth] = score_columns(extractor, images);
  eval::Metrics each;
  double sum = scores.isfinite().all().item<bool>() ? 0 : NAN;
  for (int64_t column = 0; const std::string& name : dataset::Values::of(images).names) {
    const at::Tensor own = truth.select(1, column);
    const at::Tensor is_known = own.isnan().logical_not();
    if (own.eq(1).any().item<bool>())
      sum += each.emplace_back(
                     eval::metric_of_class("ap", name),
                     100 * average_precision(scores.select(1, column).masked_select(is_known),
                                             own.masked_select(is_known)))
                 .second;
    ++column;
  }
  // With one score for every image, a class's AP is its share of them.
  const int64_t classes = std::max<int64_t>(std::ssize(each), 1);
  each.insert(each.begin(),
              {{"map", sum / classes},
               {"trivial_map", 100 * truth.nanmean(0).nansum().item<double>() / classes},
               {"images", scores.size(0)}});
  return each;
}

class MultilabelHead : public ColumnHead {
 public:
  MultilabelHead(model::Model& model, std::vector<std::string> names,
                 std::vector<std::string> table_columns)
      : ColumnHead(model, "multilabel", "tagger", std::move(names)),
        table_columns_(std::move(table_columns)) {}

  at::Tensor summed_loss(const at::Tensor& features, const at::Tensor& targets,
                         const at::Tensor& is_unknown) const override {
    const at::Tensor logits = layer(features).tensor();
    const at::Tensor losses =
        at::softplus(logits).sub(logits.mul(targets.masked_fill(is_unknown, 0)));
    return losses.masked_fill(is_unknown, 0).sum();
  }

  std::vector<eval::Prediction> predict(const at::Tensor& features, nn::Pass& pass) const override {
    const at::Tensor probabilities = scores(features, pass).tensor().sigmoid().cpu().contiguous();
    std::vector<eval::Prediction> all(probabilities.size(0), {.certainty = 1});
    for (const auto* probability = probabilities.const_data_ptr<float>();
         eval::Prediction& own : all) {
      for (const std::string& name : outputs.classes) {
        own.cells.push_back(fmt::format("{:.6f}", *probability));
        if (*probability > 0.4 && own.caption.size() < 80)
          own.caption += fmt::format("{}{:.0f}% {}", own.caption.empty() ? "" : ", ",
                                     100 * *probability, name);
        own.certainty = std::min(own.certainty, std::abs(*probability++ - 0.5));
      }
    }
    return all;
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = TaskHead::metadata();
    columns_key.set(stored, table_columns_);
    return stored;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    return make_evaluator(
        dataset::open_tags(data.images, table_columns_, outputs.classes).read_as(data.reading),
        score_tags);
  }

 private:
  std::vector<std::string> table_columns_;
};

struct Multilabel : ColumnMethod {
  Multilabel(const MultilabelOptions& options, const Context& context)
      : ColumnMethod(std::make_unique<MultilabelHead>(
                         context.model, dataset::Values::of(context.images).names, options.columns),
                     context) {
    context.setup.summary.push_back(fmt::format("classes: {}", head().outputs.classes.size()));
    options.validation.set_up(head(), context);
  }
};

Builder read_multilabel(config::Section section, std::string_view /*head*/) {
  MultilabelOptions options;
  section.read("columns", options.columns,
               "The table's columns of 0 and 1, or its one of tags; [] is all but the path");
  options.validation.read(section, {"val_map"}, /*is_dense=*/false);
  return task_builder<Multilabel>(options, {"tagger"}, [options](const LabelledImages& data) {
    return dataset::open_tags(data.images, options.columns).read_as(data.reading);
  });
}

void recognise_multilabel(const weights::Weights& weights, model::Model& model) {
  model.attach(std::make_unique<MultilabelHead>(
      model, weights::keys::classes.in(weights.metadata).value(),
      columns_key.in(weights.metadata).value_or(weights::Lines())));
}

void propose_multilabel(config::Builder& config, const InitInputs& /*inputs*/, int size) {
  propose_stretched_crops(config, size, 0.75, 4 / 3.0);
}

Task multilabel_task() {
  return {.name = "multilabel",
          .heads = {"multilabel"},
          .read = read_multilabel,
          .recognise = recognise_multilabel,
          .propose = propose_multilabel};
}

const Registry<Task> multilabel_entry(multilabel_task);

}  // namespace
}  // namespace swav::tasks

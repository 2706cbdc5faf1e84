// Any number of classes an image: a logit for each, with binary cross-entropy.

#include <cmath>

#include <ATen/ops/linear.h>
#include <ATen/ops/softplus.h>

#include "dataset/tables/values.h"
#include "methods/registry.h"
#include "methods/tasks/task.h"

namespace swav::methods {
namespace {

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
  const auto [scores, truth] = score_values(extractor, images);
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

class Tagger : public TaskHead {
 public:
  Tagger(model::Model& model, std::vector<std::string> names,
         std::vector<std::string> table_columns)
      : TaskHead("multilabel", std::move(names)), table_columns_(std::move(table_columns)) {
    const model::Scope scope = model.head_scope().of(State::Kind::output) / "tagger";
    weight_ = scope.parameter("weight", {std::ssize(outputs.classes), model.backbone->features()},
                              model::Init::normal(0.01));
    bias_ = scope.parameter("bias", {std::ssize(outputs.classes)}, model::Init::constant(0));
  }

  at::Tensor scores(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return at::linear(features, weight_, bias_);
  }

  std::vector<model::Graph::Output> describe(
      model::Graph& graph, const model::Graph::Features& features) const override {
    return {{"logits",
             graph("linear", {features.pooled, graph.tensor(weight_), graph.tensor(bias_)}),
             {bias_.size(0)}}};
  }

  std::vector<std::string> columns() const override { return outputs.classes; }

  std::vector<model::Prediction> predict(const at::Tensor& features,
                                         model::Pass& pass) const override {
    const at::Tensor chances = scores(features, pass).sigmoid().cpu().contiguous();
    std::vector<model::Prediction> all(chances.size(0), {.certainty = 1});
    for (const auto* chance = chances.const_data_ptr<float>(); model::Prediction& own : all) {
      for (const std::string& name : outputs.classes) {
        own.cells.push_back(fmt::format("{:.6f}", *chance));
        if (*chance > 0.4 && own.caption.size() < 80)
          own.caption +=
              fmt::format("{}{:.0f}% {}", own.caption.empty() ? "" : ", ", 100 * *chance, name);
        own.certainty = std::min(own.certainty, std::abs(*chance++ - 0.5));
      }
    }
    return all;
  }

  formats::Metadata metadata() const override {
    formats::Metadata facts = TaskHead::metadata();
    facts["columns"] = model::encode_classes(table_columns_)["classes"];
    return facts;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const Examples& examples) const override {
    return make_evaluator(dataset::open_tags(examples.images, table_columns_, outputs.classes)
                              .read_as(examples.reading),
                          score_tags);
  }

 private:
  std::vector<std::string> table_columns_;
  at::Tensor weight_;
  at::Tensor bias_;
};

class Multilabel : public Method {
 public:
  Multilabel(const MultilabelOptions& options, const Context& context)
      : ranks_(context.world.all()),
        head_(context.model.attach(std::make_unique<Tagger>(
            context.model, dataset::Values::of(context.images).names, options.columns))) {
    see_whole_images(context.model);
    context.setup.facts.push_back(fmt::format("classes: {}", head_.outputs.classes.size()));
    options.validation.set_up(head_, context);
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor truth = values_of(step.batch);
    const at::Tensor is_unknown = truth.isnan();
    const at::Tensor logits = head_.scores(features.pooled, step.pass);
    const at::Tensor losses =
        at::softplus(logits).sub(logits.mul(truth.masked_fill(is_unknown, 0)));
    return global_mean(losses.masked_fill(is_unknown, 0).sum(), is_unknown.logical_not().sum(),
                       ranks_);
  }

 private:
  const dist::Group& ranks_;
  const Tagger& head_;
};

}  // namespace

Builder read_multilabel(config::Section section, std::string_view /*head*/) {
  MultilabelOptions options;
  section.read("columns", options.columns,
               "The table's columns of 0 and 1, or its one of tags; [] is all but the path");
  options.validation.read(section, {"val_map"}, /*is_dense=*/false);
  Builder found = builder<Multilabel>(options);
  found.open = [columns = options.columns](const Examples& examples) {
    return dataset::open_tags(examples.images, columns).read_as(examples.reading);
  };
  return found;
}

void recognise_tagger(const model::Weights& weights, model::Model& model) {
  if (!TaskHead::is_of("multilabel", weights)) return;
  formats::Metadata facts = weights.metadata;
  model.attach(std::make_unique<Tagger>(model, model::decode_classes(facts),
                                        model::decode_classes({{"classes", facts["columns"]}})));
}

}  // namespace swav::methods

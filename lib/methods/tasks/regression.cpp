// Numbers from a table's columns. The head learns them standardised, and gives them in their own
// units.

#include <cmath>
#include <map>

#include <ATen/ops/huber_loss.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/tables/labels.h"
#include "dataset/survey.h"
#include "dataset/tables/values.h"
#include "methods/registry.h"
#include "methods/tasks/task.h"

namespace swav::methods {
namespace {

struct RegressionOptions {
  enum class Loss { squared, absolute, huber };

  std::vector<std::string> columns;
  Loss loss = Loss::squared;
  double huber_delta = 1;
  ValidationOptions validation;
};

// Of each column.
struct Standard {
  std::vector<double> mean;
  std::vector<double> stddev;
};

// With several columns, the first three are their means.
eval::Metrics score_regression(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const auto [scores, truth] = score_values(extractor, images);
  const at::Tensor is_known = truth.isnan().logical_not();
  const at::Tensor counts = is_known.sum(0);
  const at::Tensor errors = at::where(is_known, scores.sub(truth), 0);
  const at::Tensor squares = errors.square().sum(0);
  const at::Tensor spread = truth.sub(truth.nanmean(0)).square().nansum(0);
  const std::map<std::string, at::Tensor> figures = {
      {"mae", errors.abs().sum(0).div(counts)},
      {"rmse", squares.div(counts).sqrt()},
      {"r2", at::where(spread.gt(0), squares.div(spread).neg().add(1), 0)}};
  eval::Metrics metrics;
  for (const auto& [name, each] : figures)
    metrics.emplace_back(name, each.masked_select(counts.gt(0)).mean().item<double>());
  // Always predicting the median has the least absolute error, and the mean the least squared one.
  const at::Tensor from_median = truth.sub(std::get<0>(truth.nanmedian(0))).abs().nansum(0);
  metrics.emplace_back("trivial_mae", from_median.div(counts).nanmean().item<double>());
  metrics.emplace_back("trivial_rmse", spread.div(counts).sqrt().nanmean().item<double>());
  metrics.emplace_back("images", scores.size(0));
  const std::vector<std::string>& columns = dataset::Values::of(images).names;
  for (int64_t i = 0; columns.size() > 1 && i < std::ssize(columns); ++i) {
    if (counts[i].item<int64_t>() == 0) continue;
    for (const auto& [name, each] : figures)
      metrics.emplace_back(eval::metric_of_class(name, columns[i]), each[i].item<double>());
  }
  return metrics;
}

class Regressor : public TaskHead {
 public:
  Regressor(model::Model& model, std::vector<std::string> names, Standard standard)
      : TaskHead("regression", std::move(names)), standard_(std::move(standard)) {
    const model::Scope scope = model.head_scope().of(State::Kind::output) / "regressor";
    const int64_t count = std::ssize(outputs.classes);
    weight_ =
        scope.parameter("weight", {count, model.backbone->features()}, model::Init::normal(0.01));
    bias_ = scope.parameter("bias", {count}, model::Init::constant(0));
    mean_ = at::tensor(standard_.mean, at::kFloat).to(weight_.device());
    stddev_ = at::tensor(standard_.stddev, at::kFloat).to(weight_.device());
  }

  at::Tensor standard_scores(const at::Tensor& features) const {
    return at::linear(features, weight_, bias_);
  }
  at::Tensor standardised(const at::Tensor& values) const {
    return values.sub(mean_).div(stddev_);
  }

  at::Tensor scores(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return standard_scores(features).mul(stddev_).add(mean_);
  }

  std::vector<model::Graph::Output> describe(
      model::Graph& graph, const model::Graph::Features& features) const override {
    const auto standard =
        graph("linear", {features.pooled, graph.tensor(weight_), graph.tensor(bias_)});
    return {
        {"values",
         graph("add", {graph("mul", {standard, graph.tensor(stddev_)}), graph.tensor(mean_)}),
         {mean_.size(0)}}};
  }

  std::vector<std::string> columns() const override { return outputs.classes; }

  // It is least sure of the values that lie furthest from those of training.
  std::vector<model::Prediction> predict(const at::Tensor& features,
                                         model::Pass& pass) const override {
    const at::Tensor values = scores(features, pass).cpu().contiguous();
    std::vector<model::Prediction> all(values.size(0));
    for (const auto* value = values.const_data_ptr<float>(); model::Prediction& own : all) {
      for (size_t i = 0; i < outputs.classes.size(); ++i, ++value) {
        own.cells.push_back(fmt::to_string(*value));
        if (i < 3)
          own.caption += fmt::format("{}{} {:.4g}", i == 0 ? "" : ", ", outputs.classes[i], *value);
        own.certainty =
            std::min(own.certainty, -std::abs(*value - standard_.mean[i]) / standard_.stddev[i]);
      }
    }
    return all;
  }

  formats::Metadata metadata() const override {
    formats::Metadata facts = TaskHead::metadata();
    facts["target_mean"] = fmt::to_string(fmt::join(standard_.mean, " "));
    facts["target_std"] = fmt::to_string(fmt::join(standard_.stddev, " "));
    return facts;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const Examples& examples) const override {
    return make_evaluator(
        dataset::open_numbers(examples.images, outputs.classes).read_as(examples.reading),
        score_regression);
  }

 private:
  Standard standard_;
  at::Tensor weight_;
  at::Tensor bias_;
  at::Tensor mean_;
  at::Tensor stddev_;
};

Standard standard_of(const Context& context) {
  const dataset::Values& values = dataset::Values::of(context.images);
  Standard standard;
  for (size_t column = 0; column < values.names.size(); ++column) {
    dataset::BandRange range;
    for (int64_t image = 0; image < context.images.size(); ++image) {
      if (const double value = values.row(context.images.entry(image))[column]; !std::isnan(value))
        range.add({1, value, value, value});
    }
    if (range.stddev() == 0) {
      context.config.refuse("data.path", fmt::format("has {} in the column {}, so there is nothing "
                                                     "to learn; name the others in method.columns",
                                                     range.count == 0 ? "no number" : "one value",
                                                     values.names[column]));
    }
    standard.mean.push_back(range.mean);
    standard.stddev.push_back(range.stddev());
  }
  return standard;
}

class Regression : public Method {
 public:
  Regression(RegressionOptions options, const Context& context)
      : options_(std::move(options)),
        ranks_(context.world.all()),
        head_(context.model.attach(std::make_unique<Regressor>(
            context.model, dataset::Values::of(context.images).names, standard_of(context)))) {
    see_whole_images(context.model);
    context.setup.facts.push_back(fmt::format(
        "columns: {}", printable(fmt::to_string(fmt::join(head_.outputs.classes, ", ")))));
    options_.validation.set_up(head_, context,
                               /*is_lower_better=*/options_.validation.metric != "val_r2");
  }

  at::Tensor loss(const model::Features& features, const Step& step) override {
    const at::Tensor wanted = head_.standardised(values_of(step.batch));
    const at::Tensor is_unknown = wanted.isnan();
    const at::Tensor errors = head_.standard_scores(features.pooled)
                                  .sub(wanted.masked_fill(is_unknown, 0))
                                  .masked_fill(is_unknown, 0);
    return global_mean(summed(errors), is_unknown.logical_not().sum(), ranks_);
  }

 private:
  at::Tensor summed(const at::Tensor& errors) const {
    if (options_.loss == RegressionOptions::Loss::squared) return errors.square().sum();
    if (options_.loss == RegressionOptions::Loss::absolute) return errors.abs().sum();
    return at::huber_loss(errors, errors.new_zeros(errors.sizes()), at::Reduction::Sum,
                          options_.huber_delta);
  }

  RegressionOptions options_;
  const dist::Group& ranks_;
  const Regressor& head_;
};

}  // namespace

Builder read_regression(config::Section section, std::string_view /*head*/) {
  RegressionOptions options;
  section.read("columns", options.columns, "The table's target columns; [] is all but the path");
  section.choose("loss", options.loss, "The error, of standardised targets",
                 {"squared", "absolute", "huber"});
  section.read("huber_delta", options.huber_delta,
               "The deviations at which Huber's turns from squared to absolute", config::above(0));
  options.validation.read(section, {"val_r2", "val_mae", "val_rmse"}, /*is_dense=*/false);
  Builder found = builder<Regression>(options);
  found.open = [columns = options.columns](const Examples& examples) {
    return dataset::open_numbers(examples.images, columns).read_as(examples.reading);
  };
  return found;
}

void recognise_regressor(const model::Weights& weights, model::Model& model) {
  if (!TaskHead::is_of("regression", weights)) return;
  const std::vector<std::string> names = model::decode_classes(weights.metadata);
  const auto numbers = [&](const char* key, double otherwise) {
    std::vector<double> all;
    for (const std::string& word :
         dataset::split_words(weights.metadata.contains(key) ? weights.metadata.at(key) : "", " "))
      all.push_back(dataset::number_of(word).value_or(otherwise));
    all.resize(names.size(), otherwise);
    return all;
  };
  model.attach(std::make_unique<Regressor>(
      model, names, Standard{numbers("target_mean", 0), numbers("target_std", 1)}));
}

}  // namespace swav::methods

// Numbers from a table's columns. The head learns them standardised, and gives them in their own
// units.

#include <cmath>
#include <map>

#include <ATen/ops/huber_loss.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "dataset/survey.h"
#include "dataset/tables/values.h"
#include "tasks/columns.h"

namespace swav::tasks {
namespace {

const weights::Key<weights::Numbers> mean_key("target_mean",
                                              "A regression head's mean of each target");
const weights::Key<weights::Numbers> std_key("target_std", "Their standard deviations");

struct RegressionOptions {
  enum class Loss { squared, absolute, huber };

  std::vector<std::string> columns;
  Loss loss = Loss::squared;
  double huber_delta = 1;
  ValidationOptions validation;
};

// Of each column.
struct Statistics {
  std::vector<double> mean;
  std::vector<double> stddev;
};

// With several columns, the first three are their means.
eval::Metrics score_regression(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const auto [scores, truth] = score_columns(extractor, images);
  const at::Tensor is_known = truth.isnan().logical_not();
  const at::Tensor counts = is_known.sum(0);
  const at::Tensor errors = at::where(is_known, scores.sub(truth), 0);
  const at::Tensor squares = errors.square().sum(0);
  const at::Tensor spread = truth.sub(truth.nanmean(0)).square().nansum(0);
  const std::map<std::string, at::Tensor> by_column = {
      {"mae", errors.abs().sum(0).div(counts)},
      {"rmse", squares.div(counts).sqrt()},
      {"r2", at::where(spread.gt(0), squares.div(spread).neg().add(1), 0)}};
  eval::Metrics metrics;
  for (const auto& [name, each] : by_column)
    metrics.emplace_back(name, each.masked_select(counts.gt(0)).mean().item<double>());
  // Always predicting the median has the least absolute error, and the mean the least squared one.
  const at::Tensor from_median = truth.sub(std::get<0>(truth.nanmedian(0))).abs().nansum(0);
  metrics.emplace_back("trivial_mae", from_median.div(counts).nanmean().item<double>());
  metrics.emplace_back("trivial_rmse", spread.div(counts).sqrt().nanmean().item<double>());
  metrics.emplace_back("images", scores.size(0));
  const std::vector<std::string>& columns = dataset::Values::of(images).names;
  for (int64_t i = 0; columns.size() > 1 && i < std::ssize(columns); ++i) {
    if (counts[i].item<int64_t>() == 0) continue;
    for (const auto& [name, each] : by_column)
      metrics.emplace_back(eval::metric_of_class(name, columns[i]), each[i].item<double>());
  }
  return metrics;
}

class RegressionHead : public ColumnHead {
 public:
  RegressionHead(model::Model& model, std::vector<std::string> names, Statistics statistics,
                 const RegressionOptions& options = {})
      : ColumnHead(model, "regression", "regressor", std::move(names)),
        statistics_(std::move(statistics)),
        loss_(options.loss),
        huber_delta_(options.huber_delta),
        mean_(at::tensor(statistics_.mean, at::kFloat).to(layer.weight.device())),
        stddev_(at::tensor(statistics_.stddev, at::kFloat).to(layer.weight.device())) {}

  nn::Value scores(const nn::Value& features, nn::Pass& /*pass*/) const override {
    return layer(features) * stddev_ + mean_;
  }

  std::vector<model::Output> exported(const nn::Value& /*input*/,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& pass) const override {
    return {{"values", scores(features.pooled, pass), {mean_.size(0)}}};
  }

  at::Tensor summed_loss(const at::Tensor& features, const at::Tensor& targets,
                         const at::Tensor& is_unknown) const override {
    const at::Tensor wanted = targets.sub(mean_).div(stddev_).masked_fill(is_unknown, 0);
    const at::Tensor errors = layer(features).tensor().sub(wanted).masked_fill(is_unknown, 0);
    if (loss_ == RegressionOptions::Loss::squared) return errors.square().sum();
    if (loss_ == RegressionOptions::Loss::absolute) return errors.abs().sum();
    return at::huber_loss(errors, errors.new_zeros(errors.sizes()), at::Reduction::Sum,
                          huber_delta_);
  }

  // It is least sure of the values that lie furthest from those of training.
  std::vector<eval::Prediction> predict(const at::Tensor& features, nn::Pass& pass) const override {
    const at::Tensor values = scores(features, pass).tensor().cpu().contiguous();
    std::vector<eval::Prediction> all(values.size(0));
    for (const auto* value = values.const_data_ptr<float>(); eval::Prediction& own : all) {
      for (size_t i = 0; i < outputs.classes.size(); ++i, ++value) {
        own.cells.push_back(fmt::to_string(*value));
        if (i < 3)
          own.caption += fmt::format("{}{} {:.4g}", i == 0 ? "" : ", ", outputs.classes[i], *value);
        own.certainty = std::min(own.certainty,
                                 -std::abs(*value - statistics_.mean[i]) / statistics_.stddev[i]);
      }
    }
    return all;
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = TaskHead::metadata();
    mean_key.set(stored, statistics_.mean);
    std_key.set(stored, statistics_.stddev);
    return stored;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    return make_evaluator(dataset::open_numbers(data.images, outputs.classes).read_as(data.reading),
                          score_regression);
  }

 private:
  Statistics statistics_;
  RegressionOptions::Loss loss_;
  double huber_delta_;
  at::Tensor mean_;
  at::Tensor stddev_;
};

Statistics statistics_of(const Context& context) {
  const dataset::Values& values = dataset::Values::of(context.images);
  Statistics statistics;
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
    statistics.mean.push_back(range.mean);
    statistics.stddev.push_back(range.stddev());
  }
  return statistics;
}

struct Regression : ColumnMethod {
  Regression(const RegressionOptions& options, const Context& context)
      : ColumnMethod(std::make_unique<RegressionHead>(context.model,
                                                      dataset::Values::of(context.images).names,
                                                      statistics_of(context), options),
                     context) {
    context.setup.summary.push_back(fmt::format(
        "columns: {}", printable(fmt::to_string(fmt::join(head().outputs.classes, ", ")))));
    options.validation.set_up(head(), context,
                              /*is_lower_better=*/options.validation.metric != "val_r2");
  }
};

Builder read_regression(config::Section section, std::string_view /*head*/) {
  RegressionOptions options;
  section.read("columns", options.columns, "The table's target columns; [] is all but the path");
  section.choose("loss", options.loss, "The error, of standardised targets",
                 {"squared", "absolute", "huber"});
  section.read("huber_delta", options.huber_delta,
               "The error, in standard deviations, at which Huber's loss becomes linear",
               config::above(0));
  options.validation.read(section, {"val_r2", "val_mae", "val_rmse"}, /*is_dense=*/false);
  return task_builder<Regression>(options, {"regressor"}, [options](const LabelledImages& data) {
    return dataset::open_numbers(data.images, options.columns).read_as(data.reading);
  });
}

void recognise_regression(const weights::Weights& weights, model::Model& model) {
  const weights::Lines names = weights::keys::classes.in(weights.metadata).value();
  const auto numbers = [&](const weights::Key<weights::Numbers>& key, double otherwise) {
    weights::Numbers found = key.in(weights.metadata).value_or(weights::Numbers());
    found.resize(names.size(), otherwise);
    return found;
  };
  model.attach(std::make_unique<RegressionHead>(
      model, names, Statistics{numbers(mean_key, 0), numbers(std_key, 1)}));
}

void propose_regression(config::Builder& config, const InitInputs& /*inputs*/, int size) {
  propose_stretched_crops(config, size, 1, 1);
  config.set("augment.jitter", 0, "a target may depend on an image's colour or brightness");
}

Task regression_task() {
  return {.name = "regression",
          .heads = {"regression"},
          .read = read_regression,
          .recognise = recognise_regression,
          .propose = propose_regression};
}

const Registry<Task> regression_entry(regression_task);

}  // namespace
}  // namespace swav::tasks

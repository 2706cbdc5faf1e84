// A toy task: counts from a table's columns, by Poisson regression.

#include "dataset/tables/values.h"
#include "tasks/columns.h"

namespace swav::tasks {
namespace {

eval::Metrics score_counts(const eval::Extractor& extractor, const dataset::ImageSet& images) {
  const auto [counts, truth] = score_columns(extractor, images);
  return {{"miscount", counts.sub(truth).abs().nanmean().item<double>()},
          {"images", counts.size(0)}};
}

class CountHead : public ColumnHead {
 public:
  CountHead(model::Model& model, std::vector<std::string> names)
      : ColumnHead(model, "counts", "counter", std::move(names)) {}

  nn::Value scores(const nn::Value& features, nn::Pass& /*pass*/) const override {
    return exp(layer(features));
  }

  at::Tensor summed_loss(const at::Tensor& features, const at::Tensor& targets,
                         const at::Tensor& is_unknown) const override {
    const at::Tensor logs = layer(features).tensor();
    return logs.exp().sub(logs.mul(targets.nan_to_num())).masked_fill(is_unknown, 0).sum();
  }

  std::vector<eval::Prediction> predict(const at::Tensor& features, nn::Pass& pass) const override {
    std::vector<eval::Prediction> all;
    for (const at::Tensor& row : scores(features, pass).tensor().unbind()) {
      eval::Prediction& own = all.emplace_back();
      for (const at::Tensor& count : row.unbind())
        own.cells.push_back(fmt::to_string(count.item<float>()));
    }
    return all;
  }

  std::unique_ptr<eval::Evaluator> evaluator(const LabelledImages& data) const override {
    return make_evaluator(dataset::open_numbers(data.images, outputs.classes).read_as(data.reading),
                          score_counts);
  }
};

struct Counting : ColumnMethod {
  Counting(const ValidationOptions& validation, const Context& context)
      : ColumnMethod(
            std::make_unique<CountHead>(context.model, dataset::Values::of(context.images).names),
            context) {
    validation.set_up(head(), context, /*is_lower_better=*/true);
  }
};

Builder read_counting(config::Section section, std::string_view /*head*/) {
  ValidationOptions validation;
  validation.read(section, {"val_miscount"}, /*is_dense=*/false);
  return task_builder<Counting>(validation, {"counter"}, [](const LabelledImages& data) {
    return dataset::open_numbers(data.images, {}).read_as(data.reading);
  });
}

void recognise_counter(const weights::Weights& weights, model::Model& model) {
  model.attach(
      std::make_unique<CountHead>(model, weights::keys::classes.in(weights.metadata).value()));
}

Task counting_task() {
  return {.name = "counting",
          .heads = {"counts"},
          .read = read_counting,
          .recognise = recognise_counter};
}

const Registry<Task> counting_entry(counting_task);

}  // namespace
}  // namespace swav::tasks

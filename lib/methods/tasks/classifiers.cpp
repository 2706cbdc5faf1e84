// A linear classifier; Deng et al., "ArcFace", 2019 (equation 4); and An et al., "Partial FC",
// 2021.

#include "methods/tasks/classifiers.h"

#include <algorithm>
#include <cmath>

#include <ATen/core/List.h>
#include <ATen/ops/linear.h>

#include "base/random.h"
#include "device/feed.h"
#include "methods/registry.h"
#include "ops/gather.h"

namespace swav::methods {
namespace {

// `labels` with each one `times` in a row, as an image's crops are.
std::vector<int64_t> repeat_each(std::span<const int64_t> labels, int64_t times) {
  std::vector<int64_t> repeated;
  for (const int64_t label : labels) repeated.insert(repeated.end(), times, label);
  return repeated;
}

// Every rank's labels in rank order. Each has equally many.
std::vector<int64_t> gather_labels(std::span<const int64_t> labels, const dist::Group& hosts) {
  const at::Tensor all = hosts.gather(device::upload(labels, at::kCPU));
  return {all.const_data_ptr<int64_t>(), all.const_data_ptr<int64_t>() + all.numel()};
}

class LinearHead : public Classifier {
 public:
  LinearHead(model::Model& model, const ClassifierOptions& options, Outputs head_outputs)
      : Classifier(std::move(head_outputs)), smoothing_(options.label_smoothing) {
    using model::Init;
    const int64_t classes = std::ssize(outputs.classes);
    const int64_t features = model.backbone->features();
    const std::optional<double> stddev = options.classifier_std;
    const Init usual = Init::uniform(1 / std::sqrt(features));
    const model::Scope scope = model.head_scope().of(State::Kind::output) / "fc";
    weight_ = scope.parameter("weight", {classes, features},
                              stddev ? Init::normal(*stddev) : usual);
    bias_ = scope.parameter("bias", {classes}, stddev ? Init::constant(0) : usual);
  }

  at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t /*step*/,
                  model::Pass& pass) const override {
    const at::Tensor all = scores(features.flatten(0, 1), pass);
    const at::Tensor columns = device::upload(repeat_each(labels, features.size(1)), all.device());
    const at::Tensor truth = all.gather(1, columns.unsqueeze(1)).squeeze(1);
    return ops::cross_entropy(all, truth, all.size(1), smoothing_, holders()).mean();
  }

  at::Tensor embed(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return model::unit_length(features);
  }

  at::Tensor scores(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return at::linear(features, weight_, bias_);
  }

  std::vector<model::Graph::Output> describe(
      model::Graph& graph, const model::Graph::Features& features) const override {
    return {{"logits",
             graph("linear", {features.pooled, graph.tensor(weight_), graph.tensor(bias_)}),
             {weight_.size(0)}}};
  }

 private:
  double smoothing_;
  at::Tensor weight_;
  at::Tensor bias_;
};

at::Tensor with_margin(const at::Tensor& cosines, const Margin& margin) {
  if (margin.m1 == 1 && margin.m2 == 0) return cosines.sub(margin.m3);
  constexpr double edge = 1 - 1e-6;  // The angle's slope is infinite at ±1.
  return cosines.clamp(-edge, edge).acos().mul(margin.m1).add(margin.m2).cos().sub(margin.m3);
}

class MarginHead : public Classifier {
 public:
  MarginHead(model::Model& model, const ClassifierOptions& options, Outputs head_outputs,
             uint64_t seed, const dist::Group& ranks, const dist::Group& hosts)
      : Classifier(std::move(head_outputs)),
        options_(options),
        ranks_(ranks),
        hosts_(hosts),
        seed_(seed),
        classes_(std::ssize(outputs.classes)),
        own_(dist::Share::of(classes_, ranks_)),
        projection_(model.head_scope(), model.spec.options, model.backbone->features()),
        centres_(model.head_scope()
                     .of(State::Kind::output)
                     .sharded_matrix("class_centres.weight", classes_, outputs.embedding,
                                     model::Init::normal(0.01), ranks_)) {}

  // Every rank scores the global batch against its own centres.
  at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t step,
                  model::Pass& pass) const override {
    const at::Tensor embeddings =
        ops::gather_with_gradient(projection_(features, pass), ranks_).flatten(0, 2);
    const Choice choice =
        choose(repeat_each(gather_labels(labels, hosts_), features.size(1)), step);
    const at::Tensor rows = upload(choice.rows);
    const at::Tensor columns = upload(choice.columns);

    const at::Tensor centres = model::unit_length(choice.centres);
    const at::Tensor cosines =
        embeddings.index_select(0, rows).mul(centres.index_select(0, columns)).sum(1);
    const at::Tensor true_logits = with_margin(cosines, options_.margin).mul(options_.scale);
    const at::Tensor all = embeddings.mul(options_.scale).mm(centres.t());
    all.index_put_(c10::List<std::optional<at::Tensor>>({rows, columns}), true_logits);
    const at::Tensor truth = all.new_zeros({all.size(0)}).index_copy(0, rows, true_logits);
    return ops::cross_entropy(all, truth, choice.classes, options_.label_smoothing, ranks_)
        .view({ranks_.size(), -1})[ranks_.rank()]
        .mean();
  }

  at::Tensor embed(const at::Tensor& features, model::Pass& pass) const override {
    return projection_(features.unsqueeze(1), pass).squeeze(1);
  }

  at::Tensor scores(const at::Tensor& features, model::Pass& pass) const override {
    return embed(features, pass)
        .mul(options_.scale)
        .mm(centres_.t())
        .div(centres_.norm(2, {1}).clamp_min(1e-12));
  }

  std::vector<model::Graph::Output> describe(
      model::Graph& graph, const model::Graph::Features& features) const override {
    const auto centres = graph("permute", {graph("unit_length", {graph.tensor(centres_)})},
                               {{"dims", model::Graph::Integers{1, 0}}});
    const auto cosines = graph("matmul", {projection_.describe(graph, features.pooled), centres});
    return {{"logits",
             graph("mul", {cosines, graph.tensor(centres_.new_full({1}, options_.scale))}),
             {classes_}}};
  }

  const dist::Group& holders() const override { return ranks_; }

  formats::Metadata metadata() const override {
    formats::Metadata facts = Classifier::metadata();
    facts["logit_scale"] = fmt::format("{}", options_.scale);
    return facts;
  }

 private:
  // This rank's centres in a step, and the rows whose true class is at a column among them.
  struct Choice {
    int64_t classes;  // over all ranks
    at::Tensor centres;
    std::vector<int64_t> rows;
    std::vector<int64_t> columns;
  };

  Choice choose(std::span<const int64_t> labels, int64_t step) const {
    Choice choice{classes_, centres_};
    const bool samples = options_.sample_classes < 1;
    std::vector<int64_t> kept;  // counted from this rank's first class
    if (samples) {
      const std::vector<int64_t> sampled =
          sample_classes(labels, classes_, options_.sample_classes, seed_, step);
      for (const int64_t label : sampled) {
        if (own_.contains(label)) kept.push_back(label - own_.begin);
      }
      choice = {std::ssize(sampled), centres_.index_select(0, upload(kept))};
    }
    for (int64_t row = 0; row < std::ssize(labels); ++row) {
      if (!own_.contains(labels[row])) continue;
      const int64_t column = labels[row] - own_.begin;
      choice.rows.push_back(row);
      choice.columns.push_back(samples ? std::ranges::lower_bound(kept, column) - kept.begin()
                                       : column);
    }
    return choice;
  }

  at::Tensor upload(std::span<const int64_t> values) const {
    return device::upload(values, centres_.device());
  }

  ClassifierOptions options_;
  const dist::Group& ranks_;
  const dist::Group& hosts_;
  uint64_t seed_;
  int64_t classes_;
  dist::Share own_;
  model::ProjectionHead projection_;
  at::Tensor centres_;  // [own classes, feature_dim]
};

}  // namespace

std::vector<model::Prediction> Classifier::predict(const at::Tensor& features,
                                                   model::Pass& pass) const {
  std::vector<model::Prediction> all;
  for (const at::Tensor& piece : features.split(images_at_once())) {
    const auto [shares, classes] = scores(piece, pass).softmax(1).max(1);
    const at::Tensor probabilities = shares.cpu();
    const at::Tensor numbers = classes.cpu();
    for (int64_t row = 0; row < piece.size(0); ++row) {
      const std::string& name = outputs.classes.at(numbers.const_data_ptr<int64_t>()[row]);
      const double probability = probabilities.const_data_ptr<float>()[row];
      all.push_back({{name, fmt::format("{:.6f}", probability)},
                     fmt::format("{:.0f}% {}", 100 * probability, name),
                     probability});
    }
  }
  return all;
}

const Classifier* attach_classifier(model::Model& model, const ClassifierOptions& options,
                                    model::Head::Outputs outputs, uint64_t seed,
                                    const dist::Group& ranks, const dist::Group& hosts) {
  if (options.kind == ClassifierOptions::Kind::linear)
    return &model.attach(std::make_unique<LinearHead>(model, options, std::move(outputs)));
  outputs.embedding = model.spec.options.feature_dim;
  return &model.attach(
      std::make_unique<MarginHead>(model, options, std::move(outputs), seed, ranks, hosts));
}

void recognise_classifier(const model::Weights& weights, model::Model& model) {
  ClassifierOptions options;
  int64_t classes = weights.extent("fc.weight", 2, 0);
  if (classes == 0 && !model::projection_facts(weights).empty()) {
    classes = weights.extent("class_centres.weight", 2, 0);
    options.kind = ClassifierOptions::Kind::arcface;  // The margin plays no part in scoring.
  }
  if (classes == 0) return;
  const formats::Metadata& facts = weights.metadata;
  if (facts.contains("logit_scale"))
    options.scale = std::strtod(facts.at("logit_scale").c_str(), nullptr);
  model::Head::Outputs outputs{.classes = model::decode_classes(facts)};
  outputs.has_names = std::ssize(outputs.classes) == classes;
  if (!outputs.has_names) {
    outputs.classes.resize(classes);
    for (int64_t i = 0; i < classes; ++i) outputs.classes[i] = std::to_string(i);
  }
  attach_classifier(model, options, std::move(outputs));
}

std::vector<int64_t> sample_classes(std::span<const int64_t> labels, int64_t classes, double share,
                                    uint64_t seed, int64_t step) {
  std::vector<bool> is_chosen(classes);
  std::vector<int64_t> chosen;
  const auto include = [&](int64_t label) {
    if (!is_chosen[label]) chosen.push_back(label);
    is_chosen[label] = true;
  };
  std::ranges::for_each(labels, include);
  const Permutation order(classes, Random(seed, Purpose::sampling, {static_cast<uint64_t>(step)}));
  const int64_t wanted = std::llround(share * classes);
  for (int64_t position = 0; std::ssize(chosen) < wanted; ++position) include(order[position]);
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace swav::methods

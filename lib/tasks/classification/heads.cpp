// A linear classifier; Deng et al., "ArcFace", 2019 (equation 4); and An et al., "Partial FC",
// 2021.

#include "tasks/classification/heads.h"

#include <algorithm>
#include <cmath>

#include <ATen/core/List.h>

#include "base/log.h"
#include "base/random.h"
#include "device/feed.h"
#include "ops/gather.h"
#include "tasks/classification/patch_head.h"

namespace swav::tasks {
namespace {

const weights::Key<double> scale_key("logit_scale", "A margin head's `method.scale`");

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

nn::OutputLayer make_fc(model::Model& model, int64_t classes, std::optional<double> stddev) {
  const int64_t features = model.backbone->features();
  const nn::Init usual = nn::Init::uniform(1 / std::sqrt(features));
  return {model.head_scope() / "fc", features, classes, stddev ? nn::Init::normal(*stddev) : usual,
          stddev ? nn::Init::constant(0) : usual};
}

class LinearHead : public TrainableClassifier {
 public:
  LinearHead(model::Model& model, const ClassifierOptions& options, Outputs head_outputs)
      : TrainableClassifier(std::move(head_outputs)),
        backbone_(*model.backbone),
        smoothing_(options.label_smoothing),
        layer_(make_fc(model, std::ssize(outputs.classes), options.classifier_std)) {}

  at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t /*step*/,
                  nn::Pass& pass) const override {
    const at::Tensor all = scores(features.flatten(0, 1), pass).tensor();
    const at::Tensor columns = device::upload(repeat_each(labels, features.size(1)), all.device());
    const at::Tensor truth = all.gather(1, columns.unsqueeze(1)).squeeze(1);
    return ops::cross_entropy(all, truth, all.size(1), smoothing_, holders()).mean();
  }

  nn::Value scores(const nn::Value& features, nn::Pass& /*pass*/) const override {
    return layer_(features);
  }

  // Zhou et al.'s class activation maps (2016). Their mean is the logits if the features are the
  // mean of the last map. Otherwise, as for a ViT, the classifier has never seen a single cell.
  bool has_evidence() const override { return true; }
  at::Tensor evidence(const model::Features& features, nn::Pass& /*pass*/) const override {
    const at::Tensor cells = features.maps.back().permute({0, 2, 3, 1}).to(at::kFloat);
    return layer_(backbone_.after_pool(cells)).tensor().permute({0, 3, 1, 2});
  }

 private:
  const model::Backbone& backbone_;
  double smoothing_;
  nn::OutputLayer layer_;
};

at::Tensor with_margin(const at::Tensor& cosines, const Margin& margin) {
  if (margin.m1 == 1 && margin.m2 == 0) return cosines.sub(margin.m3);
  constexpr double edge = 1 - 1e-6;  // The angle's slope is infinite at ±1.
  return cosines.clamp(-edge, edge).acos().mul(margin.m1).add(margin.m2).cos().sub(margin.m3);
}

class MarginHead : public TrainableClassifier {
 public:
  MarginHead(model::Model& model, const ClassifierOptions& options, Outputs head_outputs,
             uint64_t seed, const dist::Group& ranks, const dist::Group& hosts)
      : TrainableClassifier(std::move(head_outputs)),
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
                                     nn::Init::normal(0.01), ranks_)) {}

  // Every rank scores the global batch against its own centres.
  at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t step,
                  nn::Pass& pass) const override {
    const at::Tensor embeddings =
        ops::gather_with_gradient(projection_(features, pass), ranks_).flatten(0, 2);
    const Choice choice =
        choose(repeat_each(gather_labels(labels, hosts_), features.size(1)), step);
    const at::Tensor rows = upload(choice.rows);
    const at::Tensor columns = upload(choice.columns);

    const at::Tensor centres = nn::unit_length(choice.centres);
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

  nn::Value embed(const nn::Value& features, nn::Pass& pass) const override {
    return projection_.of_rows(features, pass);
  }

  // Dividing afterwards spares a copy of the centres.
  nn::Value scores(const nn::Value& features, nn::Pass& pass) const override {
    const nn::Value centres = features.lift(centres_);
    return matmul(embed(features, pass) * options_.scale, permute(centres, {1, 0})) /
           permute(length(centres), {1, 0});
  }

  const dist::Group& holders() const override { return ranks_; }

  formats::Metadata metadata() const override {
    formats::Metadata stored = Classifier::metadata();
    scale_key.set(stored, options_.scale);
    return stored;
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

std::vector<eval::Prediction> Classifier::predict(const at::Tensor& features,
                                                  nn::Pass& pass) const {
  std::vector<eval::Prediction> all;
  for (const at::Tensor& chunk : features.split(images_at_once())) {
    const auto [shares, classes] = scores(chunk, pass).tensor().softmax(1).max(1);
    const at::Tensor probabilities = shares.cpu();
    const at::Tensor numbers = classes.cpu();
    for (int64_t row = 0; row < chunk.size(0); ++row) {
      const std::string& name = outputs.classes.at(numbers.const_data_ptr<int64_t>()[row]);
      const double probability = probabilities.const_data_ptr<float>()[row];
      all.push_back({{name, fmt::format("{:.6f}", probability)},
                     fmt::format("{:.0f}% {}", 100 * probability, name),
                     probability});
    }
  }
  return all;
}

std::unique_ptr<eval::Evaluator> Classifier::evaluator(const eval::LabelledImages& data) const {
  dataset::ImageSet images = dataset::ImageSet::open_labelled(data.images).read_as(data.reading);
  if (outputs.has_names) {
    images.match_classes(outputs.classes);
  } else if (images.classes().size() == outputs.classes.size()) {
    log::warn("the weights name no classes, so those of {} are taken in order",
              data.images.string());
  } else {
    throw InputError(
        "the classifier has {} outputs without names, and {} has {} classes; give it images of "
        "every class, or add --train to score the backbone",
        outputs.classes.size(), data.images.string(), images.classes().size());
  }
  return eval::classifier_evaluator(std::move(images));
}

const TrainableClassifier* attach_classifier(model::Model& model, const ClassifierOptions& options,
                                             model::Head::Outputs outputs, uint64_t seed,
                                             const dist::Group& ranks, const dist::Group& hosts) {
  if (options.kind == ClassifierOptions::Kind::linear)
    return &model.attach(std::make_unique<LinearHead>(model, options, std::move(outputs)));
  outputs.embedding = model.spec.options.feature_dim;
  return &model.attach(
      std::make_unique<MarginHead>(model, options, std::move(outputs), seed, ranks, hosts));
}

void recognise_classifier(const weights::Weights& weights, model::Model& model) {
  ClassifierOptions options;
  int64_t classes = weights.extent("fc.weight", 2, 0);
  if (classes == 0 && !model::projection_keys(weights).empty()) {
    classes = weights.extent("class_centres.weight", 2, 0);
    options.kind = ClassifierOptions::Kind::arcface;  // The margin plays no part in scoring.
  }
  const int64_t of_patches =
      weights.extent(fmt::format("{}.weight", patch_classifier_module), 2, 0);
  if (classes == 0) classes = of_patches;
  if (classes == 0) return;
  options.scale = scale_key.in(weights.metadata).value_or(options.scale);
  model::Head::Outputs outputs{
      .classes = weights::keys::classes.in(weights.metadata).value_or(weights::Lines())};
  outputs.has_names = std::ssize(outputs.classes) == classes;
  if (!outputs.has_names) {
    outputs.classes.resize(classes);
    for (int64_t i = 0; i < classes; ++i) outputs.classes[i] = std::to_string(i);
  }
  if (of_patches > 0) {
    attach_patch_classifier(weights, model, std::move(outputs));
  } else {
    attach_classifier(model, options, std::move(outputs));
  }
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

}  // namespace swav::tasks

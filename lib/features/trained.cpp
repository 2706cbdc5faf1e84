#include "features/trained.h"

#include <algorithm>

#include <ATen/ops/cat.h>

#include "base/log.h"

namespace swav::features {

Trained::Trained(const checkpoint::Weights& weights, const Overrides& overrides,
                 const device::Hardware& hardware)
    : hardware_(hardware),
      description_(describe(weights, overrides)),
      encoder_{{model::Scope(state_, hardware.device, 0).frozen(), description_.model},
               description_.mean,
               description_.deviation} {
  const model::Scope scope = model::Scope(state_, hardware.device, 0).frozen();
  const int64_t features = encoder_.backbone.features();
  at::Tensor prototypes;
  if (const std::optional<Classifier>& known = description_.classifier) {
    task_ = tasks::make_head({known->head, description_.model, scope, dist::alone(), dist::alone(),
                              0, features, std::ssize(known->classes)});
  } else if (description_.has_head) {
    head_.emplace(scope, description_.model, features);
    if (const std::string& name = description_.prototypes; !name.empty())
      prototypes =
          scope.parameter(name, weights.tensors.at(name).sizes(), model::Init::constant(0));
  }
  const checkpoint::LoadReport report = checkpoint::load_weights(weights, state_);
  if (!report.fresh.empty()) {
    task_.reset();
    head_.reset();
  } else if (prototypes.defined()) {
    prototypes_ = model::unit_length(prototypes);
  }
  log::info("{}: {}", weights.file.string(), report.summary());
  log::info("{} of width {} with the {} stem, on {} of {} pixels with mean {} and std {}",
            description_.model.arch, description_.model.width,
            description_.resolved.value("model.stem"), description_.view.size,
            description_.view.resize, description_.resolved.value("mean"),
            description_.resolved.value("std"));
}

eval::Extractor Trained::extractor(const dist::World& world,
                                   std::optional<int64_t> batch_size) const {
  // A CPU is fastest while a layer's output fits its cache, and a GPU once it is full of work.
  const int64_t values = hardware_.device.is_cpu() ? 100'000'000 : 2'000'000'000;
  return {encoder_, hardware_, world, description_.view,
          batch_size.value_or(std::clamp<int64_t>(values / cost(), 1, 256))};
}

int64_t Trained::embedding_size() const {
  const bool has_margin = task_ && classifier().head.kind != tasks::HeadOptions::Kind::linear;
  return head_ || has_margin ? description_.model.feature_dim : 0;
}

at::Tensor Trained::project(const at::Tensor& features) const {
  model::Pass pass(model::Mode::evaluate, hardware_.type);
  const at::Tensor on_device = features.to(hardware_.device);
  return task_ ? task_->embed(on_device, pass) : (*head_)(on_device.unsqueeze(1), pass).squeeze(1);
}

Assignment Trained::assign(const at::Tensor& features) const {
  const auto [scores, clusters] = project(features).mm(prototypes_.t()).max(1);
  return {clusters.cpu(), scores.cpu()};
}

Prediction Trained::predict(const at::Tensor& features) const {
  model::Pass pass(model::Mode::evaluate, hardware_.type);
  std::vector<at::Tensor> classes;
  std::vector<at::Tensor> probabilities;
  const int64_t rows = tasks::images_for_logits(std::ssize(classifier().classes));
  for (const at::Tensor& piece : features.to(hardware_.device).split(rows)) {
    std::tie(probabilities.emplace_back(), classes.emplace_back()) =
        task_->logits(piece, pass).softmax(1).max(1);
  }
  return {at::cat(classes).cpu(), at::cat(probabilities).cpu()};
}

}  // namespace swav::features

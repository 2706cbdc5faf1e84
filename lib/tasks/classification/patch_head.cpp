#include "tasks/classification/patch_head.h"

#include <cmath>

#include "tasks/classification/heads.h"

namespace swav::tasks {
namespace {

class PatchClassifier : public Classifier {
 public:
  PatchClassifier(model::Model& model, Outputs head_outputs, PatchStages stages, int64_t width,
                  int64_t pooled, weights::Numbers floors)
      : Classifier(std::move(head_outputs)),
        patches_(model, stages, width),
        layer_(model.head_scope() / patch_classifier_module, width, std::ssize(outputs.classes),
               nn::Init::constant(0), nn::Init::constant(0)),
        features_(model.backbone->features()),
        pooled_(pooled),
        floors_(std::move(floors)) {}

  int64_t pooled_columns() const override { return std::ssize(outputs.classes); }

  at::Tensor pool(const model::Features& features, nn::Pass& /*pass*/) const override {
    const nn::Value own = logits({features.maps.begin(), features.maps.end()});
    return nn::cat({features.pooled.flatten(1), own}, 1).tensor();
  }

  nn::Value scores(const nn::Value& features, nn::Pass& /*pass*/) const override {
    return narrow(features, 1, features_, pooled_columns());
  }

  bool has_evidence() const override { return true; }
  at::Tensor evidence(const model::Features& features, nn::Pass& /*pass*/) const override {
    return of_patches({features.maps.begin(), features.maps.end()})
        .tensor()
        .unflatten(2, features.maps.at(patches_.stages.last).sizes().slice(2));
  }
  std::vector<double> evidence_floors() const override { return floors_; }

  std::vector<model::Output> exported(const nn::Value& /*input*/,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& /*pass*/) const override {
    return {{"logits", logits(features.maps), {pooled_columns()}}};
  }

  formats::Metadata metadata() const override {
    formats::Metadata stored = TaskHead::metadata();
    patches_.stages.store(stored);
    pooled_patches_key.set(stored, pooled_);
    evidence_floors_key.set(stored, floors_);
    return stored;
  }

 private:
  // [images, classes, patches]
  nn::Value of_patches(const std::vector<nn::Value>& maps) const {
    return permute(layer_(patches_(maps)), {0, 2, 1});
  }

  nn::Value logits(const std::vector<nn::Value>& maps) const {
    return reshape(mean_of_largest(of_patches(maps), pooled_), {0, -1});
  }

  PatchFeatures patches_;
  nn::OutputLayer layer_;
  int64_t features_;
  int64_t pooled_;
  weights::Numbers floors_;
};

}  // namespace

void attach_patch_classifier(const weights::Weights& weights, model::Model& model,
                             model::Head::Outputs outputs) {
  const std::optional<PatchStages> stages = PatchStages::stored(weights, model);
  const int64_t width = weights.extent(fmt::format("{}.weight", PatchFeatures::module), 2, 0);
  if (!stages || width == 0) return;
  // --image-size may have left fewer.
  const double most = std::max<int64_t>(stages->patches(*model.backbone, model.spec.view.size), 1);
  const double pooled = std::clamp(pooled_patches_key.in(weights.metadata).value_or(1), 1.0, most);
  weights::Numbers floors = evidence_floors_key.in(weights.metadata).value_or(weights::Numbers());
  model.attach(std::make_unique<PatchClassifier>(model, std::move(outputs), *stages, width,
                                                 std::llround(pooled), std::move(floors)));
}

}  // namespace swav::tasks

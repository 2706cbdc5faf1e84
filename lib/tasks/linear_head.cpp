#include <cmath>

#include <ATen/ops/linear.h>

#include "device/upload.h"
#include "model/head.h"
#include "tasks/head.h"
#include "tasks/softmax.h"

namespace swav::tasks {
namespace {

using model::Init;

class LinearHead : public Head {
 public:
  explicit LinearHead(const HeadContext& context) : smoothing_(context.options.label_smoothing) {
    const std::optional<double> deviation = context.options.classifier_std;
    const Init usual = Init::uniform(1 / std::sqrt(context.features));
    const model::Scope scope = context.scope / "fc";
    weight_ = scope.parameter("weight", {context.classes, context.features},
                              deviation ? Init::normal(*deviation) : usual);
    bias_ = scope.parameter("bias", {context.classes}, deviation ? Init::constant(0) : usual);
  }

  at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t /*step*/,
                  model::Pass& pass) const override {
    const at::Tensor all = logits(features.flatten(0, 1), pass);
    const at::Tensor columns = device::upload(repeat_each(labels, features.size(1)), all.device());
    const at::Tensor truth = all.gather(1, columns.unsqueeze(1)).squeeze(1);
    return cross_entropy(all, truth, all.size(1), smoothing_, holders()).mean();
  }

  at::Tensor embed(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return model::unit_length(features);
  }

  int64_t embedding_size() const override { return weight_.size(1); }

  at::Tensor logits(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return at::linear(features, weight_, bias_);
  }

 private:
  double smoothing_;
  at::Tensor weight_;
  at::Tensor bias_;
};

}  // namespace

std::unique_ptr<Head> make_linear_head(const HeadContext& context) {
  return std::make_unique<LinearHead>(context);
}

}  // namespace swav::tasks

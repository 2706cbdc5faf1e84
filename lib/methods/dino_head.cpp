#include "methods/dino_head.h"

#include <cmath>

namespace swav::methods {
namespace {

// LARC would not scale the first step of a bias of 0, which would then outweigh every image.
nn::Linear head_layer(const nn::Scope& scope, int64_t inputs, int64_t outputs) {
  return {scope, inputs, outputs, nn::Init::normal(0.02), nn::Init::normal(1e-6)};
}

}  // namespace

DinoHead::DinoHead(model::Model& model, const Shape& shape)
    : Head({.embedding = model.spec.options.feature_dim}) {
  const nn::Scope scope = model.head_scope() / "dino_head";
  const int64_t hidden = model.spec.options.hidden_dim;
  const int64_t features = model.backbone->features();
  if (hidden == 0) {
    layers_ = {head_layer(scope / "mlp", features, outputs.embedding)};
  } else {
    layers_ = {head_layer(scope / "mlp.0", features, hidden),
               head_layer(scope / "mlp.2", hidden, hidden),
               head_layer(scope / "mlp.4", hidden, outputs.embedding)};
  }
  const nn::Scope last = (scope / "last_layer").of(State::Kind::output);
  gains_ = (shape.learns_gains ? last : last.frozen())
               .parameter("weight_g", {shape.prototypes, 1}, nn::Init::constant(1));
  directions_ = last.parameter("weight_v", {shape.prototypes, outputs.embedding},
                               nn::Init::uniform(1 / std::sqrt(outputs.embedding)));
}

nn::Value DinoHead::embed(const nn::Value& features, nn::Pass& pass) const {
  nn::Value x = layers_.front()(features, pass);
  for (size_t i = 1; i < layers_.size(); ++i) x = layers_[i](gelu(x), pass);
  return unit_length(x.to(at::kFloat));
}

}  // namespace swav::methods

#include "methods/dino_head.h"

#include <cmath>

#include "nn/transformer.h"

namespace swav::methods {

DinoHead::DinoHead(model::Model& model, const Shape& shape)
    : Head({.embedding = model.spec.options.feature_dim}) {
  const nn::Scope scope = model.head_scope() / "dino_head";
  const int64_t hidden = model.spec.options.hidden_dim;
  const int64_t features = model.backbone->features();
  if (hidden == 0) {
    layers_ = {nn::block_linear(scope / "mlp", features, outputs.embedding)};
  } else {
    layers_ = {nn::block_linear(scope / "mlp.0", features, hidden),
               nn::block_linear(scope / "mlp.2", hidden, hidden),
               nn::block_linear(scope / "mlp.4", hidden, outputs.embedding)};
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

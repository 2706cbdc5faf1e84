#include "model/head.h"

#include <cmath>

namespace swav::model {

at::Tensor unit_length(const at::Tensor& x) {
  return x.div(x.norm(2, {-1}, /*keepdim=*/true).clamp_min(1e-12));
}

ProjectionHead::ProjectionHead(const Scope& root, const Options& options, int64_t features) {
  const Scope scope = root / "projection_head";
  if (options.hidden_dim == 0) {
    output_.emplace(scope, features, options.feature_dim);
    return;
  }
  hidden_.emplace(scope / "0", features, options.hidden_dim);
  if (options.head_batch_norm) norm_.emplace(scope / "1", options.hidden_dim);
  output_.emplace(scope / (norm_ ? "3" : "2"), options.hidden_dim, options.feature_dim);
}

at::Tensor ProjectionHead::operator()(const at::Tensor& features, Pass& pass) const {
  at::Tensor x = features.flatten(0, 1);
  if (hidden_) {
    x = (*hidden_)(x, pass);
    x = norm_ ? (*norm_)(x, pass, {.relu = true}) : x.relu();
  }
  return unit_length((*output_)(x, pass).to(at::kFloat)).unflatten(0, features.sizes().slice(0, 2));
}

PrototypeHead::PrototypeHead(const Scope& root, const Options& options, int64_t features,
                             const std::vector<Prototypes>& sets)
    : Head({.embedding = options.feature_dim, .clusters = sets.empty() ? 0 : sets[0].count}),
      projection(root, options, features) {
  for (const Prototypes& set : sets) {
    const Scope scope = (set.is_learned ? root : root.frozen()).of(State::Kind::output);
    prototypes.push_back(scope.parameter(set.name, {set.count, options.feature_dim},
                                         Init::uniform(1 / std::sqrt(options.feature_dim))));
  }
}

}  // namespace swav::model

#include "model/head.h"

#include <cmath>

namespace swav::model {

std::vector<Output> Head::exported(const nn::Value& /*input*/, const Encoded<nn::Value>& features,
                                   nn::Pass& pass) const {
  if (outputs.classes.empty())
    return {{"embedding", embed(features.pooled, pass), {outputs.embedding}}};
  return {{"logits", scores(features.pooled, pass), {std::ssize(outputs.classes)}}};
}

ProjectionHead::ProjectionHead(const nn::Scope& root, const Options& options, int64_t features) {
  const nn::Scope scope = root / "projection_head";
  if (options.hidden_dim == 0) {
    output_.emplace(scope, features, options.feature_dim);
    return;
  }
  hidden_.emplace(scope / "0", features, options.hidden_dim);
  if (options.head_batch_norm) norm_ = nn::Norm::of_rows(scope / "1", options.hidden_dim);
  output_.emplace(scope / (norm_ ? "3" : "2"), options.hidden_dim, options.feature_dim);
}

nn::Value ProjectionHead::of_rows(nn::Value x, nn::Pass& pass) const {
  if (hidden_) {
    x = (*hidden_)(x, pass);
    x = norm_ ? (*norm_)(x, pass, {.relu = true}) : relu(x);
  }
  return unit_length((*output_)(x, pass).to(at::kFloat));
}

PrototypeHead::PrototypeHead(const nn::Scope& root, const Options& options, int64_t features,
                             const std::vector<Prototypes>& sets)
    : Head({.embedding = options.feature_dim, .clusters = sets.empty() ? 0 : sets[0].count}),
      projection(root, options, features) {
  for (const Prototypes& set : sets) {
    const nn::Scope scope = (set.is_learned ? root : root.frozen()).of(State::Kind::output);
    prototypes.push_back(scope.parameter(set.name, {set.count, options.feature_dim},
                                         nn::Init::uniform(1 / std::sqrt(options.feature_dim))));
  }
}

}  // namespace swav::model

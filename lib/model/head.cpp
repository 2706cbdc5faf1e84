#include "model/head.h"

#include <cmath>
#include <ranges>

#include "base/text.h"

namespace swav::model {

at::Tensor unit_length(const at::Tensor& x) {
  return x.div(x.norm(2, {-1}, /*keepdim=*/true).clamp_min(1e-12));
}

formats::Metadata encode_classes(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += percent_encode(name, "\n") + '\n';
  // Half of what a header may take, which leaves room for escaping.
  if (text.empty() || text.size() > formats::max_header_bytes / 2) return {};
  text.pop_back();
  return {{"classes", std::move(text)}};
}

std::vector<std::string> decode_classes(const formats::Metadata& metadata) {
  std::vector<std::string> names;
  if (!metadata.contains("classes")) return names;
  for (const auto line : std::views::split(metadata.at("classes"), '\n'))
    names.push_back(percent_decode({line.begin(), line.end()}));
  return names;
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

Graph::Value ProjectionHead::describe(Graph& graph, Graph::Value x) const {
  if (hidden_) {
    x = hidden_->describe(graph, x);
    x = graph("relu", {norm_ ? norm_->describe(graph, x, /*is_of_maps=*/false) : x});
  }
  return graph("unit_length", {output_->describe(graph, x)});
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

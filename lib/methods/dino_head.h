#pragma once

#include "model/model.h"

namespace swav::methods {

// Three linear layers, unit length, and prototypes that each have a direction and a gain, under the
// names in DINOv2's checkpoints.
class DinoHead : public model::Head {
 public:
  struct Shape {
    int64_t prototypes;
    bool learns_gains;
  };

  DinoHead(model::Model& model, const Shape& shape);

  nn::Value embed(const nn::Value& features, nn::Pass& pass) const override;

  // Of unit length: [prototypes, feature_dim].
  at::Tensor directions() const { return nn::unit_length(directions_); }

  // The logits are the products of an embedding with these.
  at::Tensor prototypes() const { return directions().mul(gains_); }

  static bool is_of_prototypes(std::string_view parameter) {
    return parameter.starts_with("dino_head.last_layer.");
  }

 private:
  std::vector<nn::Linear> layers_;
  at::Tensor gains_;
  at::Tensor directions_;
};

}  // namespace swav::methods

#pragma once

#include <memory>
#include <optional>
#include <span>

#include "model/model.h"
#include "quantise/int8_layer.h"

namespace swav::quantise {

// A backbone some of whose layers are int8. On tensors it rounds as a runtime would, in float32
// arithmetic, and traced it gives ONNX's QDQ form. It has no summaries, and takes no gradient.
class Int8Backbone : public model::Backbone {
 public:
  // Takes the model's backbone, and calibrates on normalised `inputs`. No layer is int8 yet.
  Int8Backbone(model::Model& model, std::span<const at::Tensor> inputs);

  // Its convolutions and linear layers, without those on pooled features, which take no time.
  int64_t layer_count() const { return std::ssize(layers_); }

  // Makes those layers int8, and the others float32.
  void choose(std::span<const int64_t> layers);

  model::Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, model::Want want) const override;

  nn::Value after_pool(const nn::Value& rows) const override { return floats_->after_pool(rows); }
  int64_t features() const override { return floats_->features(); }
  std::array<model::Stage, 4> stages() const override { return floats_->stages(); }
  std::array<int64_t, 4> map_sides(int64_t size) const override { return floats_->map_sides(size); }
  int least_size() const override { return floats_->least_size(); }
  int64_t activations(int64_t size) const override { return floats_->activations(size); }

 private:
  using Name = nn::Graph::Name;
  using Step = nn::Graph::Step;

  struct Layer {
    const Step* step;
    const Step* norm = nullptr;  // a batch norm that is folded into it
    Name output;                 // after that, and after any ReLU
    ChannelStatistics seen;
    std::optional<Int8Layer> int8;
  };

  const Step* sole_user(const Name& name, std::string_view op) const;
  void find_layers();
  void calibrate(std::span<const at::Tensor> inputs);
  Int8Layer to_int8(const Layer& layer) const;

  std::unique_ptr<model::Backbone> floats_;
  nn::Graph graph_;
  std::vector<Name> results_;  // the pooled features, and then the maps
  std::vector<Layer> layers_;
  std::map<Name, Range> ranges_;  // of what convolutions read and write

  std::map<const Step*, const Layer*> chosen_;  // by its step, and by its norm
  std::set<Name> rounded_;
};

}  // namespace swav::quantise

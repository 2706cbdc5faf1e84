#include "tasks/segmentation/decoders.h"

#include <fmt/format.h>

namespace swav::tasks {
namespace {

class DeepLab : public Decoder {
 public:
  DeepLab(model::Model& model, int64_t classes) {
    const nn::Scope scope = model.head_scope().of(State::Kind::output) / "classifier.conv2d_list";
    for (const int64_t dilation : {6, 12, 18, 24}) {
      branches_.emplace_back(
          scope / std::to_string(branches_.size()),
          nn::Convolution::Shape{.inputs = model.backbone->stages().back().channels,
                                 .outputs = classes,
                                 .dilation = dilation},
          nn::Init::normal(0.01));
    }
  }

  nn::Value operator()(const std::vector<nn::Value>& maps, nn::Pass& pass) const override {
    const nn::Value map = maps.back().to(pass.type);
    nn::Value sum = branches_[0](map);
    for (const nn::Convolution& branch : std::span(branches_).subspan(1)) sum = sum + branch(map);
    return sum;
  }

  model::Kept kept(const std::array<int64_t, 4>& sides) const override {
    return {.floats = 3.0 * branches_[0].shape.outputs * sides.back() * sides.back()};
  }

  bool aligns_corners() const override { return true; }

 private:
  std::vector<nn::Convolution> branches_;
};

class LightDecoder : public Decoder {
 public:
  LightDecoder(const nn::Scope& scope, const std::vector<int64_t>& channels, int64_t classes,
               int64_t width)
      : mix_(scope / "mix.0", {width, width}, scope / "mix.1"),
        output_(scope.of(State::Kind::output) / "output",
                {.inputs = width, .outputs = classes, .kernel = 1}, nn::Init::normal(0.01)),
        pyramid_(scope / "lateral", channels, width) {}

  nn::Value operator()(const std::vector<nn::Value>& maps, nn::Pass& pass) const override {
    return output_(mix_(pyramid_(maps, pass), pass, {.relu = true}));
  }

  // Each lateral keeps its output, and the finest map goes through two more layers.
  model::Kept kept(const std::array<int64_t, 4>& sides) const override {
    const double finest = 1.0 * sides.front() * sides.front();
    double cells = 5 * finest;
    for (const int64_t side : sides) cells += side * side;
    return {cells * output_.shape.inputs, 3 * finest * output_.shape.outputs};
  }

  bool aligns_corners() const override { return false; }

 private:
  nn::ConvNorm mix_;
  nn::Convolution output_;
  nn::FeaturePyramid pyramid_;
};

}  // namespace

std::unique_ptr<Decoder> make_deeplab(model::Model& model, int64_t classes) {
  return std::make_unique<DeepLab>(model, classes);
}

std::unique_ptr<Decoder> make_light_decoder(model::Model& model, int64_t classes, int64_t width) {
  return std::make_unique<LightDecoder>(model.head_scope() / "classifier",
                                        model.backbone->stage_channels(), classes, width);
}

}  // namespace swav::tasks

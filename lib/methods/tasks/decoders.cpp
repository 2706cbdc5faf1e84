#include "methods/tasks/decoders.h"

#include <fmt/format.h>

namespace swav::methods {
namespace {

using model::Graph;
using model::HeadConvolution;

class DeepLab : public Decoder {
 public:
  DeepLab(model::Model& model, int64_t classes) : classes_(classes) {
    const model::Scope scope =
        model.head_scope().of(State::Kind::output) / "classifier.conv2d_list";
    for (const int64_t dilation : {6, 12, 18, 24}) {
      branches_.emplace_back(
          scope / std::to_string(branches_.size()),
          HeadConvolution::Shape{.inputs = model.backbone->stages().back().channels,
                                 .outputs = classes,
                                 .dilation = dilation},
          model::Init::normal(0.01));
    }
  }

  at::Tensor operator()(const std::vector<at::Tensor>& maps, model::Pass& pass) const override {
    const at::Tensor map = maps.back().to(pass.type);
    at::Tensor sum = branches_[0](map);
    for (const HeadConvolution& branch : std::span(branches_).subspan(1))
      sum = sum.add(branch(map));
    return sum;
  }

  Graph::Value describe(Graph& graph, const std::vector<Graph::Value>& maps) const override {
    Graph::Value sum = branches_[0].describe(graph, maps.back());
    for (const HeadConvolution& branch : std::span(branches_).subspan(1))
      sum = graph("add", {sum, branch.describe(graph, maps.back())});
    return sum;
  }

  model::Kept kept(const std::array<int64_t, 4>& sides) const override {
    return {.floats = 3.0 * classes_ * sides.back() * sides.back()};
  }

  bool aligns_corners() const override { return true; }

 private:
  int64_t classes_;
  std::vector<HeadConvolution> branches_;
};

class LightDecoder : public Decoder {
 public:
  LightDecoder(const model::Scope& scope, const model::Backbone& backbone, int64_t classes,
               int64_t width)
      : classes_(classes),
        mix_{{scope / "mix.0", width, width, 3, 1}, {scope / "mix.1", width}},
        output_(scope.of(State::Kind::output) / "output",
                {.inputs = width, .outputs = classes, .kernel = 1}, model::Init::normal(0.01)) {
    for (const model::Stage& stage : backbone.stages()) {
      const model::Scope own = scope / fmt::format("lateral.{}", laterals_.size());
      laterals_.push_back({{own / "0", stage.channels, width, 1, 1}, {own / "1", width}});
    }
  }

  at::Tensor operator()(const std::vector<at::Tensor>& maps, model::Pass& pass) const override {
    at::Tensor x;
    for (int64_t i = std::ssize(maps) - 1; i >= 0; --i) {
      if (x.defined()) x = ops::resize(x, maps[i].size(2), maps[i].size(3));
      x = laterals_[i](maps[i].to(pass.type), pass, {.residual = x, .relu = i == 0});
    }
    return output_(mix_(x, pass, {.relu = true}));
  }

  Graph::Value describe(Graph& graph, const std::vector<Graph::Value>& maps) const override {
    Graph::Value x = laterals_.back().describe(graph, maps.back());
    for (int64_t i = std::ssize(maps) - 2; i >= 0; --i)
      x = graph("add", {laterals_[i].describe(graph, maps[i]),
                        graph("resize", {x, maps[i]}, {{"align_corners", 0}})});
    return output_.describe(graph, graph("relu", {mix_.describe(graph, graph("relu", {x}))}));
  }

  // Each lateral keeps its output, and the finest map goes through two more layers.
  model::Kept kept(const std::array<int64_t, 4>& sides) const override {
    const double finest = 1.0 * sides.front() * sides.front();
    double cells = 5 * finest;
    for (const int64_t side : sides) cells += side * side;
    return {cells * mix_.convolution.outputs(), 3 * finest * classes_};
  }

  bool aligns_corners() const override { return false; }

 private:
  int64_t classes_;
  std::vector<model::ConvNorm> laterals_;
  model::ConvNorm mix_;
  HeadConvolution output_;
};

}  // namespace

std::unique_ptr<Decoder> make_deeplab(model::Model& model, int64_t classes) {
  return std::make_unique<DeepLab>(model, classes);
}

std::unique_ptr<Decoder> make_light_decoder(model::Model& model, int64_t classes, int64_t width) {
  return std::make_unique<LightDecoder>(model.head_scope() / "classifier", *model.backbone, classes,
                                        width);
}

}  // namespace swav::methods

// A toy family of backbones: a stem, and four depthwise convolutions that each halve the map.

#include "model/family.h"

namespace swav::model {
namespace {

class ToyNet : public Backbone {
 public:
  ToyNet(const nn::Scope& scope, int64_t channels, int64_t width)
      : width_(width), stem_(scope / "toy_stem", {channels, width}, scope / "toy_norm") {
    for (int i = 0; i < 4; ++i) {
      const nn::Scope own = scope / fmt::format("toy_stages.{}", i);
      stages_.push_back({own / "conv",
                         {.inputs = width, .outputs = width, .stride = 2, .groups = width},
                         own / "norm"});
    }
  }

  Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const override {
    Encoded<nn::Value> found;
    x = gelu(stem_(x, pass));
    for (const nn::ConvNorm& stage : stages_) {
      x = stage(x, pass, {.relu = true});
      if (want == Want::maps) found.maps.push_back(x);
      if (want == Want::summaries) found.summaries.push_back(global_average(x));
    }
    found.pooled = global_average(x);
    return found;
  }

  int64_t features() const override { return width_; }
  bool has_batch_norm() const override { return true; }
  int64_t activations(int64_t size) const override { return 3 * size * size * width_; }

  std::array<Stage, 4> stages() const override {
    const Stage each{width_, width_};
    return {each, each, each, each};
  }

  std::array<int64_t, 4> map_sides(int64_t size) const override {
    return {(size + 1) / 2, (size + 3) / 4, (size + 7) / 8, (size + 15) / 16};
  }

 private:
  int64_t width_;
  nn::ConvNorm stem_;
  std::vector<nn::ConvNorm> stages_;
};

BackboneMaker read_toy(config::Section section, const std::string& /*arch*/) {
  int width = 8;
  section.read("toy_width", width, "Channels of every layer", config::at_least(1));
  return [width](const nn::Scope& scope, int channels) {
    return std::make_unique<ToyNet>(scope, channels, width);
  };
}

std::vector<weights::Candidate> find_toys(const formats::Tensors& tensors) {
  return std::vector<weights::Candidate>(tensors.count("toy_stem.weight"));
}

KeyValues recognise_toy(const weights::Weights& weights, const KeyValues& /*given*/) {
  return {{"arch", "toynet"},
          {"toy_width", std::to_string(weights.extent("toy_stem.weight", 4, 0))}};
}

Family toy_family() {
  return {.name = "ToyNet",
          .architectures = {"toynet"},
          .keys = {"toy_width"},
          .input_weight = "toy_stem.weight",
          .naming = {.find = find_toys},
          .read = read_toy,
          .recognise = recognise_toy};
}

const Registry<Family> toy_entry(toy_family);

}  // namespace
}  // namespace swav::model

#include "model/inverted_residuals.h"

#include <cmath>
#include <ranges>

#include <fmt/ranges.h>

#include "weights/spelling.h"

namespace swav::model {
namespace {

enum class Padding { symmetric, same };

struct MobileOptions {
  MobileLayout layout;
  bool is_frozen = false;
  Padding padding = Padding::symmetric;
  double batch_norm_eps = 1e-5;

  nn::ConvNorm layer(const nn::Scope& convolution, nn::Convolution::Shape shape,
                     const nn::Scope& norm) const {
    shape.pads_as_tensorflow = padding == Padding::same;
    nn::ConvNorm made(convolution, shape, norm,
                      is_frozen ? nn::NormKind::frozen : nn::NormKind::batch);
    made.norm.set_epsilon(batch_norm_eps);
    return made;
  }
};

nn::Value activated(const nn::ConvNorm& layer, const nn::Value& x, nn::Pass& pass,
                    nn::Activation activation) {
  return activation == nn::relu ? layer(x, pass, {.relu = true})
                                : layer(x, pass, {.activation = activation});
}

nn::Convolution pointwise(const nn::Scope& scope, int64_t inputs, int64_t outputs) {
  return {scope.of(State::Kind::hidden),
          {.inputs = inputs, .outputs = outputs, .kernel = 1},
          nn::Init::normal(std::sqrt(2.0 / outputs))};
}

class InvertedResidual {
 public:
  InvertedResidual(const nn::Scope& scope, const MobileBlock& block, bool expands,
                   const MobileOptions& options)
      : shape(block),
        depthwise_(options.layer(scope / "conv_dw",
                                 {.inputs = block.expanded,
                                  .outputs = block.expanded,
                                  .kernel = block.kernel,
                                  .stride = block.stride,
                                  .groups = block.expanded},
                                 scope / (expands ? "bn2" : "bn1"))),
        projection_(options.layer(scope / (expands ? "conv_pwl" : "conv_pw"),
                                  {block.expanded, block.outputs, 1},
                                  scope / (expands ? "bn3" : "bn2"))) {
    if (expands)
      expansion_ =
          options.layer(scope / "conv_pw", {block.inputs, block.expanded, 1}, scope / "bn1");
    // As in Goyal et al. (2017), the block starts as the identity. Otherwise a deep network on
    // small batches multiplies its rounding errors.
    if (has_shortcut()) projection_.norm.zero_weight();
    if (block.squeezed == 0) return;
    squeeze_ = pointwise(scope / "se.conv_reduce", block.expanded, block.squeezed);
    excitation_ = pointwise(scope / "se.conv_expand", block.squeezed, block.expanded);
  }

  nn::Value operator()(const nn::Value& x, const MobileLayout& layout, nn::Pass& pass) const {
    nn::Value y = expansion_ ? activated(*expansion_, x, pass, shape.activation) : x;
    y = activated(depthwise_, y, pass, shape.activation);
    if (squeeze_) {
      const nn::Value squeezed = layout.in_squeeze(squeeze_->of_rows(global_average(y)));
      y = y * reshape(layout.gate(excitation_->of_rows(squeezed)), {0, -1, 1, 1}).to(pass.type);
    }
    return projection_(y, pass, {.residual = has_shortcut() ? branch(x) : nn::Value()});
  }

  // For an input with that side, which becomes the output's.
  int64_t activations(int64_t& side) const {
    const int64_t each = shape.activation == nn::relu ? 2 : 3;  // before and after the norm
    const int64_t before = expansion_ ? side * side * each * shape.expanded : 0;
    side = depthwise_.convolution.output_size(side);
    return before +
           side * side * ((each + (squeeze_ ? 1 : 0)) * shape.expanded + 2 * shape.outputs);
  }

  MobileBlock shape;

 private:
  bool has_shortcut() const { return shape.stride == 1 && shape.inputs == shape.outputs; }

  std::optional<nn::ConvNorm> expansion_;
  nn::ConvNorm depthwise_;
  std::optional<nn::Convolution> squeeze_;
  std::optional<nn::Convolution> excitation_;
  nn::ConvNorm projection_;
};

nn::ConvNorm last_layer(const nn::Scope& scope, const MobileOptions& options) {
  const MobileLayout& layout = options.layout;
  const nn::Convolution::Shape shape{layout.stages.back().back().outputs, layout.last_channels, 1};
  if (layout.head_channels == 0) return options.layer(scope / "conv_head", shape, scope / "bn2");
  const nn::Scope block = scope / fmt::format("blocks.{}.0", layout.stages.size());
  return options.layer(block / "conv", shape, block / "bn1");
}

class MobileNetwork : public Backbone {
 public:
  MobileNetwork(const nn::Scope& scope, const MobileOptions& options, int channels)
      : options_(options),
        stem_(options.layer(scope / "conv_stem", {channels, layout().stages[0][0].inputs, 3, 2},
                            scope / "bn1")),
        last_(last_layer(scope, options)) {
    // A map ends each stride from 4 on, and the blocks of stride 2 join the first.
    int64_t stride = 2;
    for (int stage = 0; const std::vector<MobileBlock>& blocks : layout().stages) {
      for (int number = 0; const MobileBlock& block : blocks) {
        stride *= block.stride;
        quarters_.at(std::max<int>(std::bit_width(static_cast<uint64_t>(stride)) - 3, 0))
            .emplace_back(scope / fmt::format("blocks.{}.{}", stage, number++), block, stage > 0,
                          options);
      }
      ++stage;
    }
    if (layout().head_channels > 0)
      head_ = pointwise(scope / "conv_head", layout().last_channels, layout().head_channels);
  }

  Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const override {
    Encoded<nn::Value> found;
    x = activated(stem_, x, pass.first_stage(), layout().activation);
    for (const std::vector<InvertedResidual>& quarter : quarters_) {
      nn::Pass& own = &quarter == &quarters_.front() ? pass.first_stage() : pass;
      for (const InvertedResidual& block : quarter) x = block(x.to(own.type), layout(), own);
      if (&quarter == &quarters_.back()) x = activated(last_, x, pass, layout().activation);
      if (want == Want::maps) found.maps.push_back(x);
      if (want == Want::summaries) found.summaries.push_back(global_average(x));
    }
    found.pooled = after_pool(global_average(x));
    if (want == Want::summaries) found.summaries.back() = found.pooled;
    return found;
  }

  nn::Value after_pool(const nn::Value& rows) const override {
    return head_ ? layout().activation(head_->of_rows(rows)) : rows;
  }

  void convert_for_timm(weights::TimmModel& own, int /*size*/) const override {
    own.architecture = layout().name;
    own.arguments["bn_eps"] = fmt::to_string(options_.batch_norm_eps);
    if (options_.padding == Padding::same) own.arguments["pad_type"] = R"("same")";
    own.first_conv = "conv_stem";
    own.classifier = "classifier";
  }

  int64_t features() const override {
    return head_ ? layout().head_channels : layout().last_channels;
  }

  std::array<Stage, 4> stages() const override {
    std::array<Stage, 4> all;
    for (size_t i = 0; i < all.size(); ++i)
      all.at(i) = {quarters_.at(i).back().shape.outputs, quarters_.at(i).back().shape.outputs};
    all.back() = {layout().last_channels, features()};
    return all;
  }

  std::array<int64_t, 4> map_sides(int64_t size) const override {
    return {(size + 3) / 4, (size + 7) / 8, (size + 15) / 16, (size + 31) / 32};
  }

  bool has_batch_norm() const override { return stem_.norm.kind() == nn::NormKind::batch; }

  int64_t activations(int64_t size) const override {
    int64_t side = stem_.convolution.output_size(size);
    int64_t values = 3 * side * side * stem_.convolution.shape.outputs;
    for (const InvertedResidual& block : std::views::join(quarters_))
      values += block.activations(side);
    return values + 2 * side * side * layout().last_channels;
  }

  // With the padded image, and the vectors of squeeze-and-excitation.
  Kept kept(int64_t size) const override {
    Kept all{activations(size) + 4.0 * size * size};
    for (const InvertedResidual& block : std::views::join(quarters_))
      all.floats += block.shape.squeezed > 0 ? 2 * block.shape.expanded : 0;
    return all;
  }

 private:
  const MobileLayout& layout() const { return options_.layout; }

  MobileOptions options_;
  nn::ConvNorm stem_;
  std::array<std::vector<InvertedResidual>, 4> quarters_;
  nn::ConvNorm last_;
  std::optional<nn::Convolution> head_;
};

bool has_layout(const weights::Weights& weights, const MobileLayout& layout) {
  for (size_t stage = 0; stage < layout.stages.size(); ++stage) {
    const auto extent = [&](size_t block, const char* layer) {
      return weights.extent(fmt::format("blocks.{}.{}.{}.weight", stage, block, layer), 4, 0);
    };
    size_t number = 0;
    for (const MobileBlock& block : layout.stages[stage]) {
      if (extent(number, "conv_dw") != block.expanded ||
          extent(number, stage > 0 ? "conv_pwl" : "conv_pw") != block.outputs)
        return false;
      ++number;
    }
    if (extent(number, "conv_dw") != 0) return false;
  }
  return true;
}

// No tensor shows these.
void adapt_mobile(weights::Weights& weights, const weights::Card& card) {
  if (card.text("pad_type") == "same") weights.metadata.emplace("padding", "same");
  if (const auto epsilon = card.number("bn_eps"))
    weights.metadata.emplace("batch_norm_eps", fmt::to_string(*epsilon));
  if (card.text("architecture").starts_with("tf_")) weights.metadata.merge(tensorflow_keys());
}

}  // namespace

int64_t round_channels(double channels) {
  const int64_t nearest = std::max<int64_t>(static_cast<int64_t>(channels + 4) / 8 * 8, 8);
  return nearest < 0.9 * channels ? nearest + 8 : nearest;
}

formats::Metadata tensorflow_keys() { return {{"padding", "same"}, {"batch_norm_eps", "0.001"}}; }

Family mobile_family(std::string name, const std::vector<MobileLayout>& layouts,
                     std::string timm_names) {
  Family family{.name = std::move(name),
                .keys = {"norm", "padding", "batch_norm_eps"},
                .unseen_keys = {"padding", "batch_norm_eps"},
                .input_weight = "conv_stem.weight",
                .naming = {{.timm_names = std::move(timm_names),
                            .fixed = {{"global_pool", "avg"}, {"output_stride", "32"}},
                            .arguments = {"bn_eps", "bn_momentum", "pad_type"}}}};
  for (const MobileLayout& layout : layouts) family.architectures.push_back(layout.name);
  return family;
}

BackboneMaker read_mobile(config::Section section, const MobileLayout& layout) {
  MobileOptions options{layout};
  section.choose("norm", options.is_frozen,
                 "The backbone's norm layers; frozen is batch norm that never changes",
                 {"batch", "frozen"});
  section.choose("padding", options.padding, "Of the strided layers; same is TensorFlow's",
                 {"symmetric", "same"});
  section.read("batch_norm_eps", options.batch_norm_eps,
               "Added to a channel's variance; weights from TensorFlow have 0.001",
               config::above(0));
  return [options](const nn::Scope& scope, int channels) {
    return std::make_unique<MobileNetwork>(scope, options, channels);
  };
}

KeyValues recognise_mobile(const weights::Weights& weights,
                           const std::vector<MobileLayout>& layouts) {
  const Family& family = family_of(weights);
  const auto layout = std::ranges::find_if(
      layouts, [&](const MobileLayout& each) { return has_layout(weights, each); });
  if (layout == layouts.end()) {
    throw InputError(
        "{} has blocks like none of {}; use one of those, and check that the file is complete",
        weights.file.string(), fmt::join(family.architectures, ", "));
  }
  KeyValues found = {{"arch", layout->name}};
  for (const std::string& key : family.keys) {
    if (weights.metadata.contains(key)) found[key] = weights.metadata.at(key);
  }
  return found;
}

std::vector<weights::Candidate> find_mobile(const formats::Tensors& tensors, const char* last) {
  std::vector<weights::Candidate> found;
  for (const std::string& prefix : weights::prefixes_of(tensors, "blocks.0.0.conv_dw.weight")) {
    if (tensors.contains(prefix + "conv_stem.weight") && tensors.contains(prefix + last))
      found.push_back({prefix, std::identity(), adapt_mobile});
  }
  return found;
}

}  // namespace swav::model

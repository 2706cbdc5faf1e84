// Tan and Le, "EfficientNet: Rethinking Model Scaling for Convolutional Neural Networks", 2019:
// table 1, scaled in width and depth.

#include <cmath>

#include "model/inverted_residuals.h"
#include "weights/spelling.h"

namespace swav::model {
namespace {

struct EfficientNetStage {
  int64_t kernel;
  int64_t stride;
  int64_t outputs;
  int blocks;
};

constexpr EfficientNetStage b0_stages[] = {{3, 1, 16, 1}, {3, 2, 24, 2},  {5, 2, 40, 2},
                                           {3, 2, 80, 3}, {5, 1, 112, 3}, {5, 2, 192, 4},
                                           {3, 1, 320, 1}};

// The factors of width and depth, from B0 on.
constexpr std::pair<double, double> compound_scales[] = {
    {1, 1}, {1, 1.1}, {1.1, 1.2}, {1.2, 1.4}, {1.4, 1.8}, {1.6, 2.2}, {1.8, 2.6}, {2, 3.1}};

std::vector<MobileLayout> scale_efficientnets() {
  std::vector<MobileLayout> all;
  for (const auto& [width, depth] : compound_scales) {
    MobileLayout layout{.name = fmt::format("efficientnet_b{}", all.size()),
                        .activation = nn::silu,
                        .in_squeeze = nn::silu,
                        .gate = nn::sigmoid,
                        .last_channels = round_channels(width * 1280)};
    int64_t inputs = round_channels(width * 32);
    for (const EfficientNetStage& stage : b0_stages) {
      const int64_t expansion = layout.stages.empty() ? 1 : 6;
      const int64_t outputs = round_channels(width * stage.outputs);
      std::vector<MobileBlock>& blocks = layout.stages.emplace_back();
      for (; std::ssize(blocks) < depth * stage.blocks; inputs = outputs) {
        blocks.push_back({inputs, expansion * inputs, outputs, stage.kernel,
                          blocks.empty() ? stage.stride : 1, inputs / 4, nn::silu});
      }
    }
    all.push_back(layout);
  }
  return all;
}

const std::vector<MobileLayout>& efficientnets() {
  static const std::vector<MobileLayout> all = scale_efficientnets();
  return all;
}

// transformers' name for each layer, by ours. It numbers the blocks straight through.
std::map<std::string, std::string> transformers_layers(const MobileLayout& layout) {
  std::map<std::string, std::string> layers = {{"conv_stem", "embeddings.convolution"},
                                               {"bn1", "embeddings.batchnorm"},
                                               {"conv_head", "encoder.top_conv"},
                                               {"bn2", "encoder.top_bn"}};
  int64_t count = 0;
  for (size_t stage = 0; stage < layout.stages.size(); ++stage) {
    for (size_t block = 0; block < layout.stages[stage].size(); ++block, ++count) {
      const auto add = [&](const char* ours, const char* theirs) {
        layers[fmt::format("blocks.{}.{}.{}", stage, block, ours)] =
            fmt::format("encoder.blocks.{}.{}", count, theirs);
      };
      add("conv_dw", "depthwise_conv.depthwise_conv");
      add(stage > 0 ? "bn2" : "bn1", "depthwise_conv.depthwise_norm");
      add("se.conv_reduce", "squeeze_excite.reduce");
      add("se.conv_expand", "squeeze_excite.expand");
      add(stage > 0 ? "conv_pwl" : "conv_pw", "projection.project_conv");
      add(stage > 0 ? "bn3" : "bn2", "projection.project_bn");
      if (stage == 0) continue;
      add("conv_pw", "expansion.expand_conv");
      add("bn1", "expansion.expand_bn");
    }
  }
  return layers;
}

std::string with_layer_renamed(const std::string& name,
                               const std::map<std::string, std::string>& layers) {
  const size_t dot = name.rfind('.');
  const auto layer = layers.find(name.substr(0, dot));
  return layer == layers.end() || dot == std::string::npos ? name
                                                           : layer->second + name.substr(dot);
}

weights::Candidate transformers_candidate(const formats::Tensors& tensors,
                                          const std::string& prefix) {
  std::map<std::string, std::string> ours;
  for (const MobileLayout& layout : efficientnets()) {
    const std::map<std::string, std::string> layers = transformers_layers(layout);
    if (std::ranges::any_of(layers, [&](const auto& layer) {
          return !tensors.contains(prefix + layer.second + ".weight");
        }))
      continue;
    for (const auto& [own, theirs] : layers) ours[theirs] = own;  // The deepest that fits stays.
  }
  return {prefix, [ours](const std::string& name) { return with_layer_renamed(name, ours); },
          [](weights::Weights& weights, const weights::Card& card) {
            if (const auto epsilon = card.number("batch_norm_eps"))
              weights.metadata.emplace("batch_norm_eps", fmt::to_string(*epsilon));
            weights.metadata.merge(tensorflow_keys());
          }};
}

std::vector<weights::Candidate> find_efficientnets(const formats::Tensors& tensors) {
  std::vector<weights::Candidate> found = find_mobile(tensors, "bn2.weight");
  for (const std::string& prefix : weights::prefixes_of(tensors, "encoder.top_conv.weight"))
    found.push_back(transformers_candidate(tensors, prefix));
  return found;
}

formats::Tensors name_efficientnet_for(weights::Library library, formats::Tensors tensors,
                                       const formats::Metadata& metadata) {
  if (library == weights::Library::timm) return tensors;
  if (library != weights::Library::transformers || metadata.at("padding") != "same")
    throw InputError(
        "only timm has an EfficientNet like this one, since transformers pads as "
        "TensorFlow does; leave out --names");
  const std::map<std::string, std::string> layers = transformers_layers(
      *std::ranges::find(efficientnets(), metadata.at("arch"), &MobileLayout::name));
  formats::Tensors renamed;
  for (const auto& [name, tensor] : tensors) renamed[with_layer_renamed(name, layers)] = tensor;
  return renamed;
}

Family efficientnet_family() {
  Family family = mobile_family("EfficientNet", efficientnets(), "(tf_)?efficientnet_b[0-7]");
  family.naming.implemented.model_types = {"efficientnet"};
  family.naming.implemented.fixed.insert({{"hidden_act", "swish"}, {"pooling_type", "mean"}});
  family.naming.find = find_efficientnets;
  family.naming.name_for = name_efficientnet_for;
  family.read = [](config::Section section, const std::string& arch) {
    return read_mobile(section, *std::ranges::find(efficientnets(), arch, &MobileLayout::name));
  };
  family.recognise = [](const weights::Weights& weights, const KeyValues& /*given*/) {
    return recognise_mobile(weights, efficientnets());
  };
  family.downloads = {{"efficientnet_b0", "hf:timm/efficientnet_b0.ra_in1k"},
                      {"efficientnet_b1", "hf:timm/efficientnet_b1.ft_in1k"},
                      {"efficientnet_b2", "hf:timm/efficientnet_b2.ra_in1k"},
                      {"efficientnet_b3", "hf:timm/efficientnet_b3.ra2_in1k"},
                      {"efficientnet_b4", "hf:timm/efficientnet_b4.ra2_in1k"}};
  return family;
}

const Registry<Family> efficientnet_entry(efficientnet_family);

}  // namespace
}  // namespace swav::model

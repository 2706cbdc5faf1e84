#include <ranges>

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>

#include "base/error.h"
#include "base/text.h"
#include "weights/metadata.h"
#include "weights/naming.h"

namespace swav::weights {
namespace {

const Key<double> stem_channels_key("stem_channels",
                                    "The channels of a stem that is padded for timm");

// As `nn.Sequential(*resnet.children())` numbers them, with the first stage at `first`.
std::string from_sequential(const std::string& name, int first) {
  const size_t dot = name.find('.');
  const int child = parse_int(name.substr(0, dot)).value_or(-1);
  if (dot == std::string::npos) return {};
  if (child == 0 || child == 1) return (child == 0 ? "conv1" : "bn1") + name.substr(dot);
  if (child < first || child >= first + 4) return {};
  return fmt::format("layer{}{}", child - first + 1, name.substr(dot));
}

// The same with the stem's layers in an nn.Sequential of their own.
std::string from_nested_sequential(const std::string& name) {
  if (name.starts_with("0.")) return from_sequential(name.substr(2), 4);
  return name.starts_with("1.") ? "layer1" + name.substr(1) : from_sequential(name, 1);
}

// From embedder.embedder.KIND.*, or encoder.stages.S.layers.B.{layer.N,shortcut}.KIND.*
std::string from_transformers(const std::string& name) {
  std::vector<std::string> part;
  for (const auto word : std::views::split(name, '.')) part.emplace_back(word.begin(), word.end());
  if (part.size() < 4) return {};
  const bool is_norm = part[part.size() - 2] == "normalization";
  const auto next = [&](size_t at) { return int64_t{parse_int(part[at]).value_or(0)} + 1; };
  const char* kind = is_norm ? "bn" : "conv";
  if (part[0] == "embedder") return fmt::format("{}1.{}", kind, part.back());
  if (part.size() < 8 || part[0] != "encoder") return {};
  const std::string layer = part[5] == "shortcut" ? fmt::format("downsample.{:d}", is_norm)
                                                  : fmt::format("{}{}", kind, next(6));
  return fmt::format("layer{}.{}.{}.{}", next(2), part[4], layer, part.back());
}

// The dimension in which a tensor has the stem's channels, if it does.
std::optional<int64_t> stem_dimension(std::string_view name, const at::Tensor& tensor) {
  if (tensor.dim() > 0 && (name == "conv1.weight" || name.starts_with("bn1."))) return 0;
  const bool follows = name == "layer1.0.conv1.weight" || name == "layer1.0.downsample.0.weight";
  return follows && tensor.dim() == 4 ? std::optional(1) : std::nullopt;
}

// Variants such as ResNet-D and SE-ResNet have the same names for the layers that they share.
void refuse_variants(const Weights& weights) {
  const int64_t inputs = weights.extent("layer1.0.conv2.weight", 4, 1);
  const char* variant = nullptr;
  if (weights.tensors.contains("conv1.0.weight"))
    variant = "a stem of several convolutions, as a ResNet-D has";
  if (inputs > 0 && inputs != weights.extent("layer1.0.conv2.weight", 4, 0))
    variant = "grouped convolutions, as a ResNeXt has";
  if (variant)
    throw InputError("{} has {}, which is not implemented; use a plain ResNet",
                     weights.file.string(), variant);
}

void adapt_resnet(Weights& weights, const Card& /*card*/) {
  refuse_variants(weights);
  const int64_t width = std::llround(stem_channels_key.in(weights.metadata).value_or(0));
  weights.metadata.erase(stem_channels_key.name);
  if (width <= 0) return;
  if (!weights.tensors.contains("layer1.0.conv3.weight")) {
    std::erase_if(weights.tensors, [](const auto& named) {
      return named.first.starts_with("layer1.0.downsample.");
    });
  }
  for (auto& [name, tensor] : weights.tensors) {
    if (const auto dim = stem_dimension(name, tensor)) tensor = tensor.slice(*dim, 0, width);
  }
}

std::vector<Candidate> find_resnets(const formats::Tensors& tensors) {
  std::vector<Candidate> found;
  for (const std::string& name : std::views::keys(tensors)) {
    std::string prefix;
    const auto ends_with = [&](std::string_view landmark) {
      if (name.ends_with(landmark)) prefix = name.substr(0, name.size() - landmark.size());
      return name.ends_with(landmark);
    };
    const auto has_stage = [&](int child) {
      return tensors.contains(fmt::format("{}{}.0.conv1.weight", prefix, child));
    };
    if (ends_with("layer1.0.conv1.weight")) {
      found.push_back({prefix, std::identity(), adapt_resnet});
    } else if (ends_with("embedder.embedder.convolution.weight")) {
      found.push_back({prefix, from_transformers});
    } else if (ends_with("0.0.weight") && tensors.at(name).dim() == 4 && has_stage(1) &&
               has_stage(4)) {
      found.push_back({prefix, from_nested_sequential});
    } else if (ends_with("0.weight") && tensors.at(name).dim() == 4) {
      // The ReLU and the pool have a number each, if they are children at all.
      for (const int first : {2, 3, 4}) {
        if (!has_stage(first) || !has_stage(first + 3)) continue;
        found.push_back(
            {prefix, [first](const std::string& rest) { return from_sequential(rest, first); }});
        break;
      }
    }
  }
  return found;
}

}  // namespace

void widen_stem(TimmModel& model) {
  formats::Tensors& tensors = model.tensors;
  const int64_t width = tensors.at("conv1.weight").size(0);
  // Where the channels change, timm puts a convolution and a norm in the shortcut.
  if (!tensors.contains("layer1.0.downsample.0.weight")) {
    tensors["layer1.0.downsample.0.weight"] = at::eye(width).view({width, width, 1, 1});
    for (const auto& [name, value] :
         {std::pair("weight", 1.0), {"bias", 0}, {"running_mean", 0}, {"running_var", 1 - 1e-5}})
      tensors[fmt::format("layer1.0.downsample.1.{}", name)] = at::full({width}, value);
  }
  for (auto& [name, tensor] : tensors) {
    const auto dim = stem_dimension(name, tensor);
    if (!dim) continue;
    std::vector<int64_t> padding(2 * (tensor.dim() - *dim));
    padding.back() = timm_stem_channels - width;
    tensor = at::constant_pad_nd(tensor, padding, name.ends_with("running_var") ? 1 : 0);
  }
  stem_channels_key.set(model.metadata, width);
  model.remark = fmt::format("Its stem has {} channels, and zeros fill the rest of timm's {}.",
                             width, timm_stem_channels);
}

Naming resnet_naming() {
  return {{.timm_names = "(tv_|ssl_|swsl_)?resnet(10|18|34|50|101|152)(_gn)?|gluon_resnet\\d+_v1b",
           .model_types = {"resnet"},
           .fixed = {{"downsample_in_bottleneck", "false"},
                     {"downsample_in_first_stage", "false"},
                     {"hidden_act", "relu"},
                     {"act_layer", "relu"},
                     {"global_pool", "avg"},
                     {"output_stride", "32"}},
           .arguments = {"layers", "channels"}},
          find_resnets};
}

}  // namespace swav::weights

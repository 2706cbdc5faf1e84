// He et al., "Deep Residual Learning for Image Recognition", 2016: without the classifier, under
// torchvision's names, and with a bottleneck's stride on its 3x3 convolution.

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "model/backbone.h"
#include "model/card.h"
#include "model/layers.h"

namespace swav::model {
namespace {

constexpr int64_t bottleneck_expansion = 4;

struct ResNetShape {
  std::string_view name;
  std::array<int, 4> blocks;  // in each stage
  bool bottleneck;
  int widening = 1;
};

constexpr ResNetShape resnets[] = {
    {"resnet10", {1, 1, 1, 1}, false},     {"resnet18", {2, 2, 2, 2}, false},
    {"resnet34", {3, 4, 6, 3}, false},     {"resnet50", {3, 4, 6, 3}, true},
    {"resnet101", {3, 4, 23, 3}, true},    {"resnet152", {3, 8, 36, 3}, true},
    {"resnet50w2", {3, 4, 6, 3}, true, 2}, {"resnet50w4", {3, 4, 6, 3}, true, 4},
    {"resnet50w5", {3, 4, 6, 3}, true, 5}};

enum class Stem { imagenet, imagenet_no_pool, small, small_pool };

struct ResNetOptions {
  ResNetShape shape;
  int width = 64;
  Stem stem = Stem::imagenet;
  NormKind norm = NormKind::batch;
  config::Auto<int> norm_groups;

  int64_t stem_channels() const { return int64_t{width} * shape.widening; }
  int64_t groups() const { return norm_groups.value_or(std::gcd(32, stem_channels())); }
  bool has_large_stem() const { return stem == Stem::imagenet || stem == Stem::imagenet_no_pool; }
  bool has_pool() const { return stem == Stem::imagenet || stem == Stem::small_pool; }
  Norm make_norm(const Scope& scope, int64_t channels) const {
    return {scope, channels, norm, groups()};
  }
};

struct ConvNorm {
  Convolution convolution;
  Norm norm;

  at::Tensor operator()(const at::Tensor& x, Pass& pass, const ops::Epilogue& epilogue) const {
    return norm(convolution(x, pass), pass, epilogue);
  }
};

struct ResidualBlock {
  std::vector<ConvNorm> path;
  std::optional<ConvNorm> downsample;

  ResidualBlock(const Scope& scope, const ResNetOptions& options, int64_t inputs, int64_t planes,
                int64_t stride) {
    int64_t channels = inputs;
    const auto append = [&](int64_t outputs, int64_t kernel, int64_t step) {
      const size_t number = path.size() + 1;
      path.push_back({{scope / fmt::format("conv{}", number), channels, outputs, kernel, step},
                      options.make_norm(scope / fmt::format("bn{}", number), outputs)});
      channels = outputs;
    };
    if (options.shape.bottleneck) {
      append(planes, 1, 1);
      append(planes, 3, stride);
      append(planes * bottleneck_expansion, 1, 1);
    } else {
      append(planes, 3, stride);
      append(planes, 3, 1);
    }
    if (stride != 1 || inputs != channels) {
      downsample = ConvNorm{{scope / "downsample.0", inputs, channels, 1, stride},
                            options.make_norm(scope / "downsample.1", channels)};
    }
  }

  at::Tensor operator()(const at::Tensor& x, Pass& pass) const {
    at::Tensor y = x;
    for (size_t i = 0; i + 1 < path.size(); ++i) y = path[i](y, pass, {.relu = true});
    const at::Tensor shortcut = downsample ? (*downsample)(x, pass, {}) : x;
    return path.back()(y, pass, {.residual = shortcut, .relu = true});
  }
};

class ResNet : public Backbone {
 public:
  ResNet(const Scope& scope, const ResNetOptions& options)
      : options_(options),
        stem_{{scope / "conv1", 3, options.stem_channels(), options.has_large_stem() ? 7 : 3,
               options.has_large_stem() ? 2 : 1},
              options.make_norm(scope / "bn1", options.stem_channels())},
        channels_(options.stem_channels()) {
    for (int stage = 0; stage < 4; ++stage) {
      for (int block = 0; block < options.shape.blocks.at(stage); ++block) {
        const ResidualBlock& added = stages_.at(stage).emplace_back(
            scope / fmt::format("layer{}.{}", stage + 1, block), options, channels_,
            options.stem_channels() << stage, stage > 0 && block == 0 ? 2 : 1);
        channels_ = added.path.back().convolution.outputs();
      }
    }
  }

  Features operator()(at::Tensor x, Pass& pass, Want want) const override {
    Features found;
    x = stem_(x, pass, {.relu = true});
    if (options_.has_pool()) x = ops::max_pool(x);
    for (const std::vector<ResidualBlock>& stage : stages_) {
      for (const ResidualBlock& block : stage) x = block(x, pass);
      if (want == Want::maps) found.maps.push_back(x);
      if (want == Want::summaries) found.summaries.push_back(average(x));
    }
    found.pooled = average(x);
    return found;
  }

  int64_t features() const override { return channels_; }

  std::array<Stage, 4> stages() const override {
    std::array<Stage, 4> all;
    for (int i = 0; i < 4; ++i) all.at(i) = {channels_ >> (3 - i), channels_ >> (3 - i)};
    return all;
  }

  bool has_batch_norm() const override { return stem_.norm.kind() == NormKind::batch; }

  int64_t activations(int64_t size) const override {
    size = stem_.convolution.output_size(size);
    int64_t values = size * size * stem_.convolution.outputs();
    if (options_.has_pool()) size = (size + 1) / 2;
    for (const ResidualBlock& block : std::views::join(stages_)) {
      for (const ConvNorm& layer : block.path) {
        size = layer.convolution.output_size(size);
        values += 2 * size * size * layer.convolution.outputs();  // before and after the norm
      }
    }
    return values;
  }

  std::map<std::string, std::string> advice(int size) const override {
    if (options_.stem == Stem::imagenet && size < 64) {
      return {{"stem", fmt::format("is imagenet, which shrinks crops of {} pixels to {} before the "
                                   "first block; use small or small_pool",
                                   size, (size + 3) / 4)}};
    }
    if (options_.stem != Stem::small || size < 160) return {};
    return {
        {"stem", "is small, which is for tiny images and makes 16 times the work; use imagenet"}};
  }

 private:
  // In the tensor's own order, which gives a channels-last gradient.
  static at::Tensor average(const at::Tensor& map) {
    return map.permute({0, 2, 3, 1}).mean({1, 2}, /*keepdim=*/false, at::kFloat);
  }

  ResNetOptions options_;
  ConvNorm stem_;
  int64_t channels_;  // of the last block
  std::array<std::vector<ResidualBlock>, 4> stages_;
};

BackboneMaker read_resnet(config::Section section, const std::string& arch) {
  ResNetOptions options{*std::ranges::find(resnets, arch, &ResNetShape::name)};
  section.read("width", options.width, "Channels of the first stage; every layer scales with it",
               config::between(1, 4096));
  section.choose(
      "stem", options.stem,
      "The first layer: imagenet is 7x7 with stride 2 and a pool, small is 3x3 with neither",
      {"imagenet", "imagenet_no_pool", "small", "small_pool"});
  section.choose("norm", options.norm,
                 "The backbone's norm layers; frozen is batch norm that never changes",
                 {"batch", "group", "frozen"});
  section.read(
      "norm_groups", options.norm_groups,
      "Channel groups of GroupNorm; auto is the largest divisor of 32 that divides the width",
      config::at_least(1));
  if (options.norm == NormKind::group && options.stem_channels() % options.groups() != 0) {
    section.reject("norm_groups",
                   fmt::format("must divide the first stage's {} channels, got {} (auto does)",
                               options.stem_channels(), options.groups()));
  }
  return [options](const Scope& scope) { return std::make_unique<ResNet>(scope, options); };
}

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

// Only its config.json tells whether transformers' ResNet has torchvision's strides and ReLU.
void check_transformers(Weights& weights) {
  Card(weights.file)
      .require({{"downsample_in_bottleneck", "false"},
                {"downsample_in_first_stage", "false"},
                {"hidden_act", "relu"}});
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
      found.push_back({prefix, std::identity()});
    } else if (ends_with("embedder.embedder.convolution.weight")) {
      found.push_back({prefix, from_transformers, check_transformers});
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

std::string_view resnet_arch(const Weights& weights) {
  std::array<int, 4> blocks{};
  for (int stage = 0; stage < 4; ++stage) {
    int& count = blocks.at(stage);
    while (weights.tensors.contains(fmt::format("layer{}.{}.conv1.weight", stage + 1, count)))
      ++count;
  }
  const bool bottleneck = weights.tensors.contains("layer1.0.conv3.weight");
  for (const ResNetShape& known : resnets) {
    if (known.blocks == blocks && known.bottleneck == bottleneck) return known.name;
  }
  throw InputError(
      "{} has stages of {} blocks, like none of ResNet-10, 18, 34, 50, 101 and 152; check that the "
      "file is complete",
      weights.file.string(), fmt::join(blocks, ", "));
}

Facts recognise_resnet(const Weights& weights, const Facts& given) {
  const bool has_statistics = std::ranges::any_of(
      weights.tensors, [](const auto& named) { return named.first.ends_with("bn1.running_mean"); });
  const int64_t width = weights.extent("conv1.weight", 4, 0);
  Facts facts = {{"arch", std::string(resnet_arch(weights))},
                 {"width", std::to_string(width)},
                 {"stem", weights.extent("conv1.weight", 4, 3) == 3 ? "small" : "imagenet"},
                 {"norm", has_statistics ? "batch" : "group"}};
  for (const char* key : {"stem", "norm", "norm_groups"}) {
    if (weights.metadata.contains(key)) facts[key] = weights.metadata.at(key);
  }
  const auto is_guessed = [&](const std::string& key) {
    return !weights.metadata.contains(key) && !given.contains(key);
  };
  if (facts["stem"] == "small" && is_guessed("stem")) {
    log::warn("{} does not say whether a pool follows its 3x3 stem; if so, add --stem small_pool",
              weights.file.string());
  }
  if (!has_statistics && is_guessed("norm") && is_guessed("norm_groups")) {
    log::warn("{} has no running statistics, so it is taken for GroupNorm with --norm-groups {}",
              weights.file.string(), std::gcd(32, width));
  }
  return facts;
}

}  // namespace

Family resnet_family() {
  Family family{.keys = {"width", "stem", "norm", "norm_groups"},
                .unseen_keys = {"stem", "norm_groups"},
                .find = find_resnets,
                .read = read_resnet,
                .recognise = recognise_resnet};
  for (const ResNetShape& shape : resnets) family.architectures.emplace_back(shape.name);
  return family;
}

}  // namespace swav::model

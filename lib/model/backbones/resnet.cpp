// He et al., "Deep Residual Learning for Image Recognition", 2016: without the classifier, under
// torchvision's names, and with a bottleneck's stride on its 3x3 convolution.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "model/family.h"

namespace swav::model {
namespace {

using nn::NormKind;
using weights::timm_stem_channels;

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
  int stages = 4;
  int output_stride = 32;
  bool dilates = true;

  int64_t stem_channels() const { return int64_t{width} * shape.widening; }
  int64_t groups() const { return norm_groups.value_or(std::gcd(32, stem_channels())); }
  bool has_large_stem() const { return stem == Stem::imagenet || stem == Stem::imagenet_no_pool; }
  bool has_pool() const { return stem == Stem::imagenet || stem == Stem::small_pool; }
  nn::ConvNorm layer(const nn::Scope& convolution, const nn::Convolution::Shape& layout,
                     const nn::Scope& its_norm) const {
    return {convolution, layout, its_norm, norm, groups()};
  }
};

struct ResidualBlock {
  std::vector<nn::ConvNorm> path;
  std::optional<nn::ConvNorm> downsample;

  ResidualBlock(const nn::Scope& scope, const ResNetOptions& options, int64_t inputs,
                int64_t planes, int64_t stride, int64_t first_dilation, int64_t dilation) {
    int64_t channels = inputs;
    const auto append = [&](int64_t outputs, int64_t kernel, int64_t step) {
      const size_t number = path.size() + 1;
      path.push_back(options.layer(scope / fmt::format("conv{}", number),
                                   {channels, outputs, kernel, step,
                                    kernel == 1 ? 1 : std::exchange(first_dilation, dilation)},
                                   scope / fmt::format("bn{}", number)));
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
    if (stride != 1 || inputs != channels)
      downsample = options.layer(scope / "downsample.0", {inputs, channels, 1, stride},
                                 scope / "downsample.1");
  }

  nn::Value operator()(const nn::Value& x, nn::Pass& pass) const {
    nn::Value y = x;
    for (size_t i = 0; i + 1 < path.size(); ++i) y = path[i](y, pass, {.relu = true});
    nn::Value shortcut = branch(x);
    if (downsample) shortcut = (*downsample)(shortcut, pass);
    return path.back()(y, pass, {.residual = shortcut, .relu = true});
  }
};

class ResNet : public Backbone {
 public:
  ResNet(const nn::Scope& scope, const ResNetOptions& options, int channels)
      : options_(options),
        stem_(options.layer(scope / "conv1",
                            {channels, options.stem_channels(), options.has_large_stem() ? 7 : 3,
                             options.has_large_stem() ? 2 : 1},
                            scope / "bn1")),
        channels_(options.stem_channels()) {
    int64_t dilation = 1;
    for (int stage = 0; stage < options.stages; ++stage) {
      const bool loses_stride = (4 << stage) > options.output_stride;
      for (int block = 0; block < options.shape.blocks.at(stage); ++block) {
        const int64_t before = dilation;
        if (block == 0 && loses_stride && options.dilates) dilation *= 2;
        const ResidualBlock& added = stages_.at(stage).emplace_back(
            scope / fmt::format("layer{}.{}", stage + 1, block), options, channels_,
            options.stem_channels() << stage, stage > 0 && block == 0 && !loses_stride ? 2 : 1,
            before, dilation);
        channels_ = added.path.back().convolution.shape.outputs;
      }
    }
  }

  Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const override {
    Encoded<nn::Value> found;
    x = stem_(x, pass.first_stage(), {.relu = true, .pool = options_.has_pool()});
    for (const std::vector<ResidualBlock>& stage : stages_) {
      nn::Pass& own = &stage == &stages_.front() ? pass.first_stage() : pass;
      for (const ResidualBlock& block : stage) x = block(x.to(own.type), own);
      if (want == Want::maps) found.maps.push_back(x);
      if (want == Want::summaries) found.summaries.push_back(global_average(x));
    }
    found.pooled = global_average(x);
    return found;
  }

  void convert_for_timm(weights::TimmModel& own, int /*size*/) const override {
    const int64_t width = options_.stem_channels();
    const bool is_usual = width == timm_stem_channels;
    if (options_.stem != Stem::imagenet)
      throw InputError("timm's ResNets all have a stem of stride 4, and this model.stem has less");
    if (width > timm_stem_channels ||
        (options_.shape.bottleneck && width * bottleneck_expansion == timm_stem_channels))
      throw InputError("timm's stem cannot stand in for this one of {} channels", width);
    if (options_.stages < 4 || (options_.output_stride < 32 && !options_.dilates))
      throw InputError("timm's ResNets have four stages, and dilate where they drop a stride");
    if (options_.output_stride < 32)
      own.arguments["output_stride"] = fmt::to_string(options_.output_stride);
    if (options_.norm == NormKind::group) {
      if (!is_usual || options_.groups() != 32)
        throw InputError("timm's ResNets take GroupNorm only with 32 groups and a width of 64");
      own.arguments["norm_layer"] = R"("groupnorm")";
    }
    own.architecture = options_.shape.bottleneck ? "resnet50" : "resnet18";
    if (options_.shape.name != "resnet10" && options_.shape.widening == 1) {
      own.architecture = options_.shape.name;
    } else {
      own.arguments["layers"] = fmt::format("[{}]", fmt::join(options_.shape.blocks, ", "));
    }
    own.first_conv = "conv1";
    own.classifier = "fc";
    if (is_usual) return;
    own.arguments["channels"] =
        fmt::format("[{}, {}, {}, {}]", width, 2 * width, 4 * width, 8 * width);
    widen_stem(own);
  }

  int64_t features() const override { return channels_; }

  std::array<Stage, 4> stages() const override {
    std::array<Stage, 4> all;
    for (int i = 0; i < 4; ++i) {
      const int64_t channels = channels_ >> std::max(options_.stages - 1 - i, 0);
      all.at(i) = {channels, channels};
    }
    return all;
  }

  std::array<int64_t, 4> map_sides(int64_t size) const override {
    size = stem_.convolution.output_size(size);
    if (options_.has_pool()) size = (size + 1) / 2;
    std::array<int64_t, 4> sides{};
    for (size_t stage = 0; stage < sides.size(); ++stage) {
      for (const ResidualBlock& block : stages_.at(stage)) {
        for (const nn::ConvNorm& layer : block.path) size = layer.convolution.output_size(size);
      }
      sides.at(stage) = size;
    }
    return sides;
  }

  bool has_batch_norm() const override { return stem_.norm.kind() == NormKind::batch; }

  int64_t activations(int64_t size) const override {
    size = stem_.convolution.output_size(size);
    int64_t values = size * size * stem_.convolution.shape.outputs;
    if (options_.has_pool()) size = (size + 1) / 2;
    for (const ResidualBlock& block : std::views::join(stages_)) {
      for (const nn::ConvNorm& layer : block.path) {
        size = layer.convolution.output_size(size);
        values += 2 * size * size * layer.convolution.shape.outputs;  // before and after the norm
      }
    }
    return values;
  }

  // Each layer keeps its output before and after the norm, and a shortcut's only the former.
  // GroupNorm takes float32.
  Kept kept(int64_t size) const override {
    const double stem = std::pow(stem_.convolution.output_size(size), 2) * options_.stem_channels();
    const double in_blocks = (activations(size) - stem) / 2;
    double before_norms = stem + in_blocks;
    const std::array sides = map_sides(size);
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (!stages_.at(i).empty() && stages_.at(i).front().downsample)
        before_norms += std::pow(sides.at(i), 2) * stages().at(i).channels;
    }
    const double others = stem + in_blocks + 4.0 * size * size;  // with the padded image
    if (options_.norm == NormKind::group) return {others, before_norms};
    return {others + before_norms};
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
  ResNetOptions options_;
  nn::ConvNorm stem_;
  int64_t channels_;                                  // of the last block
  std::array<std::vector<ResidualBlock>, 4> stages_;  // An empty one repeats the map before.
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
  section.read("stages", options.stages, "3 ends the network after layer3; SSD's default",
               config::between(3, 4));
  section.read(
      "output_stride", options.output_stride,
      "16 takes the stride from layer4, and 8 from layer3 too; SSD's and DeepLab's default",
      config::between(8, 32));
  section.read("dilate", options.dilates, "Whether those stages are then dilated; SSD's are not");
  if (options.output_stride % 8 != 0 || options.output_stride == 24)
    section.reject("output_stride", "must be 8, 16 or 32");
  if (options.norm == NormKind::group && options.stem_channels() % options.groups() != 0) {
    section.reject("norm_groups",
                   fmt::format("must divide the first stage's {} channels, got {} (auto does)",
                               options.stem_channels(), options.groups()));
  }
  return [options](const nn::Scope& scope, int channels) {
    return std::make_unique<ResNet>(scope, options, channels);
  };
}

std::string_view resnet_arch(const weights::Weights& weights) {
  std::array<int, 4> blocks{};
  for (int stage = 0; stage < 4; ++stage) {
    int& count = blocks.at(stage);
    while (weights.tensors.contains(fmt::format("layer{}.{}.conv1.weight", stage + 1, count)))
      ++count;
  }
  const bool bottleneck = weights.tensors.contains("layer1.0.conv3.weight");
  for (const ResNetShape& known : resnets) {
    if (weights.metadata.contains("stages") && weights.metadata.at("stages") == "3")
      blocks[3] = known.blocks[3];
    if (known.blocks == blocks && known.bottleneck == bottleneck) return known.name;
  }
  throw InputError(
      "{} has stages of {} blocks, like none of ResNet-10, 18, 34, 50, 101 and 152; check that the "
      "file is complete{}",
      weights.file.string(), fmt::join(blocks, ", "),
      blocks[3] == 0 ? ", or give the file that swav-train exported" : "");
}

KeyValues recognise_resnet(const weights::Weights& weights, const KeyValues& given) {
  const bool has_statistics = std::ranges::any_of(
      weights.tensors, [](const auto& named) { return named.first.ends_with("bn1.running_mean"); });
  const int64_t width = weights.extent("conv1.weight", 4, 0);
  KeyValues found = {{"arch", std::string(resnet_arch(weights))},
                     {"width", std::to_string(width)},
                     {"stem", weights.extent("conv1.weight", 4, 3) == 3 ? "small" : "imagenet"},
                     {"norm", has_statistics ? "batch" : "group"}};
  for (const std::string& key : family_of(weights).keys) {
    if (key != "width" && weights.metadata.contains(key)) found[key] = weights.metadata.at(key);
  }
  const auto is_guessed = [&](const std::string& key) {
    return !weights.metadata.contains(key) && !given.contains(key);
  };
  if (found["stem"] == "small" && is_guessed("stem")) {
    log::warn("{} does not say whether a pool follows its 3x3 stem; if so, add --stem small_pool",
              weights.file.string());
  }
  if (!has_statistics && is_guessed("norm") && is_guessed("norm_groups")) {
    log::warn("{} has no running statistics, so it is taken for GroupNorm with --norm-groups {}",
              weights.file.string(), std::gcd(32, width));
  }
  return found;
}

KeyValues stem_for(int size) {
  if (size <= 64) return {{"stem", size <= 40 ? "small" : "small_pool"}};
  return {{"stem", size <= 128 ? "imagenet_no_pool" : "imagenet"}};
}

Family resnet_family() {
  Family family{
      .name = "ResNet",
      .keys = {"width", "stem", "norm", "norm_groups", "stages", "output_stride", "dilate"},
      .unseen_keys = {"stem", "norm_groups"},
      .input_weight = "conv1.weight",
      .naming = weights::resnet_naming(),
      .read = read_resnet,
      .recognise = recognise_resnet,
      .follows_local_init = false,
      .downloads = {{"resnet18", "hf:timm/resnet18.a1_in1k"},
                    {"resnet50", "hf:timm/resnet50.a1_in1k"}},
      .keys_for_size = stem_for};
  for (const ResNetShape& shape : resnets) family.architectures.emplace_back(shape.name);
  return family;
}

const Registry<Family> resnet_entry(resnet_family);

}  // namespace
}  // namespace swav::model

// Liu et al., "A ConvNet for the 2020s", 2022, and Woo et al.'s second version (2023), which has
// global response normalisation in place of LayerScale: without the classifier, under timm's names.

#include <cmath>

#include <fmt/ranges.h>

#include "model/family.h"
#include "nn/transformer.h"
#include "weights/spelling.h"

namespace swav::model {
namespace {

constexpr double convnext_eps = 1e-6;
constexpr int64_t convnext_expansion = 4;
constexpr int64_t least_width_with_linears = 96;  // timm stores a narrower one's as 1x1 filters

struct ConvNextSize {
  std::string_view name;
  std::array<int, 4> depths;
  int64_t width;  // of the first stage; each doubles it
};

constexpr ConvNextSize convnext_sizes[] = {
    {"atto", {2, 2, 6, 2}, 40},   {"femto", {2, 2, 6, 2}, 48},   {"pico", {2, 2, 6, 2}, 64},
    {"nano", {2, 2, 8, 2}, 80},   {"tiny", {3, 3, 9, 3}, 96},    {"small", {3, 3, 27, 3}, 96},
    {"base", {3, 3, 27, 3}, 128}, {"large", {3, 3, 27, 3}, 192}, {"xlarge", {3, 3, 27, 3}, 256},
    {"huge", {3, 3, 27, 3}, 352}};

// Empty if timm has no such model.
std::string convnext_name(const ConvNextSize& size, bool is_v2) {
  if (size.name == (is_v2 ? "xlarge" : "huge")) return {};
  return fmt::format("convnext{}_{}", is_v2 ? "v2" : "", size.name);
}

struct ConvNextOptions {
  ConvNextSize size;
  bool is_v2;
  int patch_size = 4;
  double final_norm_eps = convnext_eps;
};

// On float32 [images, cells, channels].
class ConvNextBlock {
 public:
  ConvNextBlock(const nn::Scope& scope, int64_t width, bool is_v2)
      : depthwise_(scope / "conv_dw",
                   {.inputs = width, .outputs = width, .kernel = 7, .groups = width},
                   nn::Init::normal(0.02)),
        norm_(scope / "norm", width, convnext_eps),
        fc1_(nn::block_linear(scope / "mlp.fc1", width, convnext_expansion * width)),
        fc2_(nn::block_linear(scope / "mlp.fc2", convnext_expansion * width, width)) {
    if (!is_v2) {
      gamma_ = scope.parameter("gamma", {width}, nn::Init::constant(1e-6));
      return;
    }
    gain_ = scope.parameter("mlp.grn.weight", {convnext_expansion * width}, nn::Init::constant(0));
    shift_ = scope.parameter("mlp.grn.bias", {convnext_expansion * width}, nn::Init::constant(0));
  }

  nn::Value operator()(const nn::Value& x, const nn::Patches& patches, nn::Pass& pass) const {
    const nn::Value mixed = cells_of(depthwise_(patches.as_map(x.to(pass.type))));
    nn::Value hidden = fc1_(norm_(mixed.to(at::kFloat)), pass, {.activation = nn::gelu});
    if (gain_.defined()) {
      const nn::Value sizes = permute(length(permute(hidden, {0, 2, 1})), {0, 2, 1}).to(at::kFloat);
      const nn::Value scale = sizes / (mean(sizes, 2) + 1e-6) * gain_ + 1;
      hidden = hidden * scale.to(pass.type) + x.lift(shift_).to(pass.type);
    }
    return fc2_(hidden, pass, {gamma_, x});
  }

 private:
  nn::Convolution depthwise_;
  nn::LayerNorm norm_;
  nn::Linear fc1_;
  nn::Linear fc2_;
  at::Tensor gamma_;
  at::Tensor gain_;
  at::Tensor shift_;
};

struct ConvNextStage {
  nn::PatchEmbedding downsample;
  nn::LayerNorm norm;  // after the stem, but before the other stages' layers
  std::vector<ConvNextBlock> blocks;
};

formats::Tensors name_convnext_for(weights::Library library, formats::Tensors tensors,
                                   const formats::Metadata& metadata);

class ConvNext : public Backbone {
 public:
  ConvNext(const nn::Scope& scope, const ConvNextOptions& options, int channels)
      : options_(options), norm_(scope / "head.norm", width(3), options.final_norm_eps) {
    for (int stage = 0; stage < 4; ++stage) {
      const nn::Scope own = scope / fmt::format("stages.{}", stage);
      if (stage == 0) {
        stages_.push_back({{scope / "stem.0", channels, width(0), options.patch_size},
                           {scope / "stem.1", width(0), convnext_eps}});
      } else {
        stages_.push_back({{own / "downsample.1", width(stage - 1), width(stage), 2},
                           {own / "downsample.0", width(stage - 1), convnext_eps}});
      }
      for (int block = 0; block < options.size.depths.at(stage); ++block)
        stages_.back().blocks.emplace_back(own / fmt::format("blocks.{}", block), width(stage),
                                           options.is_v2);
    }
  }

  Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const override {
    Encoded<nn::Value> found;
    nn::Patches patches;
    for (const ConvNextStage& stage : stages_) {
      const bool is_stem = &stage == &stages_.front();
      nn::Pass& own = is_stem ? pass.first_stage() : pass;
      patches = stage.downsample(is_stem ? x : patches.as_map(stage.norm(x).to(own.type)), own);
      x = std::exchange(patches.tokens, {}).to(at::kFloat);
      if (is_stem) x = stage.norm(x);
      for (const ConvNextBlock& block : stage.blocks) x = block(x, patches, own);
      if (want == Want::maps) found.maps.push_back(patches.as_map(x));
      if (want == Want::summaries) found.summaries.push_back(global_average(patches.as_map(x)));
    }
    found.pooled = after_pool(global_average(patches.as_map(x)));
    if (want == Want::summaries) found.summaries.back() = found.pooled;
    return found;
  }

  nn::Value after_pool(const nn::Value& rows) const override { return norm_(rows); }

  void convert_for_timm(weights::TimmModel& own, int /*size*/) const override {
    if (options_.patch_size == 2) throw InputError("timm adds a layer after a stem of stride 2");
    own.tensors = name_convnext_for(weights::Library::timm, std::move(own.tensors), own.metadata);
    own.architecture = convnext_name(options_.size, options_.is_v2);
    own.arguments["patch_size"] = fmt::to_string(options_.patch_size);
    own.first_conv = "stem.0";
    own.classifier = "head.fc";
    if (options_.final_norm_eps != convnext_eps)
      own.remark =
          "Its last LayerNorm has another epsilon in timm, so the features there differ slightly.";
  }

  int64_t features() const override { return width(3); }

  std::array<Stage, 4> stages() const override {
    return {
        {{width(0), width(0)}, {width(1), width(1)}, {width(2), width(2)}, {width(3), width(3)}}};
  }

  std::array<int64_t, 4> map_sides(int64_t size) const override {
    const int64_t first = size / options_.patch_size;
    return {first, first / 2, first / 4, first / 8};
  }

  int least_size() const override { return 8 * options_.patch_size; }

  // A block's sum, its filtered and its normed map, and the MLP before and after each function.
  int64_t activations(int64_t size) const override {
    return in_blocks(size) * (3 + (options_.is_v2 ? 3 : 2) * convnext_expansion);
  }

  // Of those, the norm's input is float32. LayerScale's gradient needs the branch too.
  Kept kept(int64_t size) const override {
    const double floats = in_blocks(size) * (options_.is_v2 ? 1 : 2);
    return {activations(size) - in_blocks(size) + map_values(size) + 3.0 * size * size,
            floats + map_values(size)};
  }

  Kept kept_maps(int64_t size) const override { return {map_values(size), map_values(size)}; }

 private:
  int64_t width(int stage) const { return options_.size.width << stage; }

  // The values in the outputs of all blocks.
  int64_t in_blocks(int64_t size) const {
    int64_t values = 0;
    for (int stage = 0; const int64_t side : map_sides(size)) {
      values += side * side * width(stage) * options_.size.depths.at(stage);
      ++stage;
    }
    return values;
  }

  ConvNextOptions options_;
  std::vector<ConvNextStage> stages_;
  nn::LayerNorm norm_;
};

BackboneMaker read_convnext(config::Section section, const std::string& arch) {
  ConvNextOptions options{
      *std::ranges::find(convnext_sizes, arch.substr(arch.find('_') + 1), &ConvNextSize::name),
      arch.starts_with("convnextv2")};
  section.read("patch_size", options.patch_size,
               "The stem's stride; an image needs 8 times as many pixels a side",
               config::between(1, 7));  // From 8 on, timm dilates the last stage.
  section.read("final_norm_eps", options.final_norm_eps,
               "Added to the variance of the pooled features; transformers has 1e-12",
               config::above(0));
  return [options](const nn::Scope& scope, int channels) {
    return std::make_unique<ConvNext>(scope, options, channels);
  };
}

KeyValues recognise_convnext(const weights::Weights& weights, const KeyValues& /*given*/) {
  std::array<int, 4> depths{};
  for (int stage = 0; int& count : depths) {
    while (weights.tensors.contains(fmt::format("stages.{}.blocks.{}.norm.weight", stage, count)))
      ++count;
    ++stage;
  }
  const int64_t width = weights.extent("stem.0.weight", 4, 0);
  const bool is_v2 = weights.tensors.contains("stages.0.blocks.0.mlp.grn.weight");
  for (const ConvNextSize& size : convnext_sizes) {
    if (size.depths != depths || size.width != width || convnext_name(size, is_v2).empty())
      continue;
    KeyValues found = {{"arch", convnext_name(size, is_v2)},
                       {"patch_size", std::to_string(weights.extent("stem.0.weight", 4, 3))}};
    if (weights.metadata.contains("final_norm_eps"))
      found["final_norm_eps"] = weights.metadata.at("final_norm_eps");
    return found;
  }
  throw InputError(
      "{} has a stem of {} channels and stages of {} blocks, like no ConvNeXt from atto to huge; "
      "use one of those, and check that the file is complete",
      weights.file.string(), width, fmt::join(depths, ", "));
}

constexpr weights::Spelling convnext_in_transformers[] = {
    {".stem.0.", ".embeddings.patch_embeddings."},
    {".stem.1.", ".embeddings.layernorm."},
    {".stages.", ".encoder.stages."},
    {".downsample.", ".downsampling_layer."},
    {".blocks.", ".layers."},
    {".conv_dw.", ".dwconv."},
    {".mlp.fc1.", ".pwconv1."},
    {".mlp.fc2.", ".pwconv2."},
    {".mlp.grn.", ".grn."},
    {".gamma", ".layer_scale_parameter"},
    {".norm.", ".layernorm."}};

std::string convnext_from_transformers(const std::string& name) {
  const std::string own = weights::to_ours(name, convnext_in_transformers);
  return own.starts_with("norm.") ? "head." + own : own;
}

std::string convnext_from_timm(const std::string& name) {
  return name.starts_with("head.fc.") ? name.substr(name.find('.') + 1) : name;
}

void adapt_convnext(weights::Weights& weights, const weights::Card& /*card*/) {
  for (const char* other : {"norm_pre.weight", "stem.2.weight", "head.pre_logits.fc.weight"}) {
    if (!weights.tensors.contains(other)) continue;
    throw InputError(
        "{} has {}, so it is a variant of ConvNeXt that is not implemented; use a plain one",
        weights.file.string(), other);
  }
  for (auto& [name, tensor] : weights.tensors) {
    if (name.find(".mlp.") == std::string::npos || tensor.dim() != 4) continue;
    tensor = name.find(".grn.") == std::string::npos ? tensor.flatten(1) : tensor.flatten();
  }
}

std::vector<weights::Candidate> find_convnexts(const formats::Tensors& tensors) {
  std::vector<weights::Candidate> found;
  for (const std::string& prefix :
       weights::prefixes_of(tensors, "stages.0.blocks.0.conv_dw.weight"))
    found.push_back({prefix, convnext_from_timm, adapt_convnext});
  for (const std::string& prefix :
       weights::prefixes_of(tensors, "encoder.stages.0.layers.0.dwconv.weight")) {
    found.push_back({prefix, convnext_from_transformers,
                     [](weights::Weights& weights, const weights::Card& card) {
                       adapt_convnext(weights, card);
                       weights.metadata.emplace(
                           "final_norm_eps",
                           fmt::to_string(card.number("layer_norm_eps").value_or(1e-12)));
                     }});
  }
  return found;
}

formats::Tensors name_convnext_for(weights::Library library, formats::Tensors tensors,
                                   const formats::Metadata& /*metadata*/) {
  if (library == weights::Library::dinov2)
    throw InputError("DINOv2's code has no ConvNeXt; use --names timm or --names transformers");
  const bool is_timm = library == weights::Library::timm;
  const bool has_filters =
      is_timm && tensors.at("stem.0.weight").size(0) < least_width_with_linears;
  for (auto& [name, tensor] : tensors) {
    if (name.find(".mlp.") == std::string::npos) continue;
    if (has_filters && tensor.dim() == 2) tensor = tensor.unsqueeze(2).unsqueeze(3);
    if (!is_timm && name.find(".grn.") != std::string::npos) tensor = tensor.view({1, 1, 1, -1});
  }
  if (is_timm) return tensors;
  for (const std::string kind : {"weight", "bias"})
    tensors["norm." + kind] = tensors.extract("head.norm." + kind).mapped();
  return weights::to_theirs(tensors, convnext_in_transformers);
}

// With room for the smaller crops too.
KeyValues convnext_stem_for(int size) {
  if (size < 48) return {{"patch_size", "1"}};
  return {{"patch_size", size < 80 ? "3" : "4"}};
}

Family convnext_family() {
  Family family{
      .name = "ConvNeXt",
      .keys = {"patch_size", "final_norm_eps"},
      .unseen_keys = {"final_norm_eps"},
      .input_weight = "stem.0.weight",
      .naming = {{.timm_names = "convnext(v2)?_(atto|femto|pico|nano|tiny|small|base|x?large|huge)",
                  .model_types = {"convnext", "convnextv2"},
                  .fixed = {{"hidden_act", "gelu"},
                            {"act_layer", "gelu"},
                            {"global_pool", "avg"},
                            {"output_stride", "32"}},
                  .arguments = {"patch_size"}},
                 find_convnexts,
                 name_convnext_for},
      .read = read_convnext,
      .recognise = recognise_convnext,
      // The second version's weights are not for commercial use, so users must name them.
      .downloads = {{"convnext_atto", "hf:timm/convnext_atto.d2_in1k"},
                    {"convnext_femto", "hf:timm/convnext_femto.d1_in1k"},
                    {"convnext_pico", "hf:timm/convnext_pico.d1_in1k"},
                    {"convnext_nano", "hf:timm/convnext_nano.in12k_ft_in1k"},
                    {"convnext_tiny", "hf:timm/convnext_tiny.fb_in22k_ft_in1k"},
                    {"convnext_small", "hf:timm/convnext_small.fb_in22k_ft_in1k"},
                    {"convnext_base", "hf:timm/convnext_base.fb_in22k_ft_in1k"}},
      .needs_adamw = true,
      .keys_for_size = convnext_stem_for};
  for (const bool is_v2 : {false, true}) {
    for (const ConvNextSize& size : convnext_sizes)
      family.architectures.push_back(convnext_name(size, is_v2));
  }
  std::erase(family.architectures, "");
  return family;
}

const Registry<Family> convnext_entry(convnext_family);

}  // namespace
}  // namespace swav::model

// Dosovitskiy et al., "An Image is Worth 16x16 Words", 2021, with DINOv2's LayerScale and
// registers: without the classifier, and under the names that timm and DINOv2 share.

#include <algorithm>
#include <cmath>

#include <ATen/ops/cat.h>

#include "model/family.h"
#include "nn/transformer.h"

namespace swav::model {
namespace {

constexpr int64_t head_width = 64;
constexpr int usual_image_size = 224;

constexpr std::pair<std::string_view, int> vit_widths[] = {
    {"vit_tiny", 192}, {"vit_small", 384}, {"vit_base", 768}, {"vit_large", 1024}};

struct VitOptions {
  int width;
  int depth = 12;
  config::Auto<int> heads;
  config::Auto<int> mlp_dim;
  bool swiglu = false;
  int patch_size = 16;
  int registers = 0;
  bool layer_scale = false;
  double layer_norm_eps = 1e-6;
  config::Auto<int> position_grid;
  double position_offset = 0;
  bool position_antialias = true;

  int64_t head_count() const { return heads.value_or(std::max<int64_t>(width / head_width, 1)); }
  // As in DINOv2, SwiGLU has about as many weights as the plain MLP.
  int64_t hidden() const {
    return mlp_dim.value_or(swiglu ? (8 * width / 3 + 7) / 8 * 8 : 4 * width);
  }
  nn::TransformerBlock::Shape block() const {
    return {width,       head_count(),
            hidden(),    swiglu ? nn::Mlp::Kind::swiglu : nn::Mlp::Kind::gelu,
            layer_scale, layer_norm_eps};
  }
  int64_t grid() const {
    return position_grid.value_or(std::max(usual_image_size / patch_size, 1));
  }
};

class VisionTransformer : public Backbone {
 public:
  // `input` is the scope of what comes before the blocks.
  VisionTransformer(const nn::Scope& scope, const nn::Scope& input, const VitOptions& options,
                    int channels)
      : options_(options),
        class_token_(input.parameter("cls_token", {1, 1, options.width}, nn::Init::normal(1e-6))),
        positions_(input, {options.grid(), options.width, options.position_offset,
                           options.position_antialias}),
        norm_(scope / "norm", options.width, options.layer_norm_eps),
        patch_embedding_(input / "patch_embed.proj", channels, options.width, options.patch_size),
        registers_(options.registers == 0
                       ? at::Tensor()
                       : input.parameter("register_tokens", {1, options.registers, options.width},
                                         nn::Init::normal(1e-6))),
        blocks_(scope, options.block(), options.depth) {}

  // The maps are the patch tokens after each quarter of the blocks, through the final norm. A
  // summary is the class token there, and the mean of those. Registers have no position.
  Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const override {
    nn::Patches patches = patch_embedding_(x, pass.first_stage());
    std::vector<nn::Value> first = {class_token_ + positions_.of_class_token(patches)};
    if (registers_.defined()) first.emplace_back(registers_);
    x = prepend(first, std::exchange(patches.tokens, {}) + positions_.of(patches));
    Encoded<nn::Value> found;
    x = blocks_(std::move(x), want == Want::pooled, pass, [&](const nn::Value& tokens) {
      if (want == Want::pooled) return;
      const nn::Value normed = norm_(skip(tokens, 1, 1 + options_.registers));
      if (want == Want::maps) found.maps.push_back(patches.as_map(normed));
      if (want == Want::summaries)
        found.summaries.push_back(
            nn::cat({norm_(first_token(tokens)), normed.tensor().mean(1)}, 1));
    });
    found.pooled = norm_(first_token(x));
    return found;
  }

  // The table of positions is resized here, since timm would do it in its own way.
  void convert_for_timm(weights::TimmModel& own, int size) const override {
    const int64_t grid = size / options_.patch_size;
    own.tensors.at("pos_embed") =
        at::cat({positions_.table.slice(1, 0, 1), positions_.resized(grid, grid).unsqueeze(0)}, 1);
    own.tensors = weights::vit_naming().name_for(weights::Library::timm, std::move(own.tensors),
                                                 own.metadata);
    std::erase_if(own.metadata,
                  [](const auto& entry) { return entry.first.starts_with("position_"); });
    own.architecture = options_.swiglu ? "vit_giant_patch14_dinov2" : "vit_small_patch16_224";
    own.arguments = {{"img_size", fmt::to_string(size)},
                     {"patch_size", fmt::to_string(options_.patch_size)},
                     {"embed_dim", fmt::to_string(options_.width)},
                     {"depth", fmt::to_string(options_.depth)},
                     {"num_heads", fmt::to_string(options_.head_count())},
                     {"init_values", options_.layer_scale ? "1e-5" : "null"},
                     {"reg_tokens", fmt::to_string(options_.registers)},
                     {"no_embed_class", fmt::to_string(options_.registers > 0)}};
    // timm rounds its product with the width down.
    if (const int64_t outputs = (options_.swiglu ? 2 : 1) * options_.hidden();
        options_.swiglu || outputs != int64_t{4} * options_.width)
      own.arguments["mlp_ratio"] = fmt::to_string((outputs + 0.5) / options_.width);
    own.first_conv = "patch_embed.proj";
    own.classifier = "head";
    if (options_.layer_norm_eps != VitOptions().layer_norm_eps) {
      own.remark = fmt::format(
          "It was trained with a LayerNorm epsilon of {} and timm has 1e-6, so the features there "
          "differ slightly.",
          options_.layer_norm_eps);
    }
  }

  int64_t features() const override { return options_.width; }

  std::array<Stage, 4> stages() const override {
    const Stage each{options_.width, int64_t{2} * options_.width};
    return {each, each, each, each};
  }

  std::array<int64_t, 4> map_sides(int64_t size) const override {
    const int64_t grid = size / options_.patch_size;
    return {grid, grid, grid, grid};
  }

  int least_size() const override { return options_.patch_size; }
  int64_t transformer_blocks() const override { return options_.depth; }

  int64_t activations(int64_t size) const override {
    const int64_t grid = size / options_.patch_size;
    return (1 + options_.registers + grid * grid) * options_.depth * options_.block().activations();
  }

  // Of those, the two sums are float32. LayerScale's gradient needs both branches too.
  Kept kept(int64_t size) const override {
    const double sums = 2.0 * options_.width * activations(size) / options_.block().activations();
    return {activations(size) - (options_.layer_scale ? 0 : sums) + 3.0 * size * size, sums};
  }

  // The final norm's float32 output, and the head's copy of it.
  Kept kept_maps(int64_t size) const override { return {map_values(size), map_values(size)}; }

  std::map<std::string, std::string> advice(int size) const override {
    if (size / options_.patch_size >= 4) return {};
    return {{"patch_size", fmt::format("is {}, which leaves crops of {} pixels few patches; use {}",
                                       options_.patch_size, size, std::max(size / 8, 1))}};
  }

 private:
  VitOptions options_;
  at::Tensor class_token_;
  nn::PositionTable positions_;
  nn::LayerNorm norm_;
  nn::PatchEmbedding patch_embedding_;
  at::Tensor registers_;
  nn::Transformer blocks_;
};

BackboneMaker read_vit(config::Section section, const std::string& arch) {
  using config::between;
  VitOptions options{std::ranges::find(vit_widths, arch, [](auto& w) { return w.first; })->second};
  if (arch == "vit_large") options.depth = 24;
  section.read("embed_dim", options.width,
               "Length of a token: 192 for tiny, 384 for small, 768 for base, 1,024 for large",
               between(1, 8192));
  section.read("depth", options.depth, "Transformer blocks; large has 24", between(1, 128));
  section.read("swiglu", options.swiglu, "Whether the MLPs are gated, as in DINOv2-g");
  section.read("mlp_dim", options.mlp_dim,
               "Their hidden width; auto is 4 times embed_dim, or 8/3 times for SwiGLU",
               between(1, 1 << 16));
  section.read("heads", options.heads, "Attention heads; auto is one for each 64 of embed_dim",
               between(1, 8192));
  section.read("patch_size", options.patch_size, "Side of a patch in pixels", between(1, 256));
  section.read("registers", options.registers, "Tokens that stand for no patch", between(0, 64));
  section.read("layer_scale", options.layer_scale, "Whether a learned vector scales each branch");
  section.read("layer_norm_eps", options.layer_norm_eps, "Added to a token's variance",
               config::above(0));
  section.read("position_grid", options.position_grid,
               "Side of the table of positions, which is resized to a crop; auto suits 224 pixels",
               between(1, 512));
  section.read("position_offset", options.position_offset,
               "Added to the side that it is resized to; DINO has 0.1", config::fraction);
  section.read("position_antialias", options.position_antialias,
               "Whether that resizing is antialiased");
  if (options.width % options.head_count() != 0) {
    section.reject("heads", fmt::format("must divide model.embed_dim, which is {}, got {}",
                                        options.width, options.head_count()));
  }
  return [options](const nn::Scope& scope, int channels) {
    return std::make_unique<VisionTransformer>(scope, scope.below(options.depth + 1), options,
                                               channels);
  };
}

KeyValues recognise_vit(const weights::Weights& weights, const KeyValues& /*given*/) {
  const int64_t width = weights.extent("cls_token", 3, 2);
  const int64_t patch = weights.extent("patch_embed.proj.weight", 4, 3);
  const int64_t grid = std::llround(std::sqrt(weights.extent("pos_embed", 3, 1)));
  if (width == 0 || patch == 0 || grid == 0) {
    throw InputError(
        "{} lacks the class token, patch embedding or table of positions of a ViT; "
        "use a plain ViT, DINO or DINOv2, and check that the file is complete",
        weights.file.string());
  }
  int depth = 0;
  while (weights.tensors.contains(fmt::format("blocks.{}.norm1.weight", depth))) ++depth;
  const auto nearest = std::ranges::min(
      vit_widths, {}, [&](const auto& known) { return std::abs(known.second - width); });
  // DINOv2's table is for 518 pixels, but it is used at the usual size.
  const int64_t size = grid * patch <= 512 ? grid * patch : usual_image_size;
  KeyValues found = {
      {"arch", std::string(nearest.first)},
      {"embed_dim", std::to_string(width)},
      {"depth", std::to_string(depth)},
      {"patch_size", std::to_string(patch)},
      {"registers", std::to_string(weights.extent("register_tokens", 3, 1))},
      {"layer_scale", fmt::to_string(weights.tensors.contains("blocks.0.ls1.gamma"))},
      {"position_grid", std::to_string(grid)},
      {"image_size", std::to_string(size)}};
  const int64_t hidden = weights.extent("blocks.0.mlp.fc2.weight", 2, 1);
  const bool is_gated = hidden > 0 && weights.extent("blocks.0.mlp.fc1.weight", 2, 0) == 2 * hidden;
  found["swiglu"] = fmt::to_string(is_gated);
  if (hidden > 0 && (is_gated || hidden != 4 * width)) found["mlp_dim"] = std::to_string(hidden);
  for (const std::string& key : family_of(weights).unseen_keys) {
    if (weights.metadata.contains(key)) found[key] = weights.metadata.at(key);
  }
  return found;
}

KeyValues patch_size_for(int size) {
  return {{"patch_size", std::to_string(std::clamp(size / 8, 1, 16))}};
}

Family vit_family() {
  Family family{.name = "ViT",
                .keys = {"embed_dim", "depth", "swiglu", "mlp_dim", "heads", "patch_size",
                         "registers", "layer_scale", "layer_norm_eps", "position_grid",
                         "position_offset", "position_antialias"},
                .unseen_keys = {"heads", "layer_norm_eps", "position_offset", "position_antialias"},
                .input_weight = "patch_embed.proj.weight",
                .naming = weights::vit_naming(),
                .read = read_vit,
                .recognise = recognise_vit,
                .downloads = {{"vit_tiny", "hf:timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"},
                              {"vit_small", "hf:facebook/dinov2-small"},
                              {"vit_base", "hf:facebook/dinov2-base"},
                              {"vit_large", "hf:facebook/dinov2-large"}},
                .needs_adamw = true,
                .keys_for_size = patch_size_for};
  for (const auto& [name, width] : vit_widths) family.architectures.emplace_back(name);
  return family;
}

const Registry<Family> vit_entry(vit_family);

}  // namespace
}  // namespace swav::model

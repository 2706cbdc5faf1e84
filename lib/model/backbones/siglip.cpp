// The vision tower of Zhai et al., "Sigmoid Loss for Language Image Pre-Training", 2023, under
// timm's names: a ViT with no class token, whose patches are pooled by attention.

#include <cmath>
#include <regex>

#include <ATen/ops/cat.h>

#include "base/error.h"
#include "base/log.h"
#include "base/unicode.h"
#include "model/family.h"
#include "nn/transformer.h"
#include "weights/spelling.h"

namespace swav::model {
namespace {

constexpr double siglip_eps = 1e-6;

struct SigLipOptions {
  std::string_view name;
  int width;
  int depth;
  int heads;
  int mlp_dim;
  int patch_size = 16;
  int position_grid = 14;
  bool position_antialias = false;
  bool tanh_gelu = true;

  nn::TransformerBlock::Shape block() const {
    return {.width = width,
            .heads = heads,
            .hidden = mlp_dim,
            .mlp = tanh_gelu ? nn::Mlp::Kind::tanh_gelu : nn::Mlp::Kind::gelu,
            .layer_scale = false,
            .epsilon = siglip_eps};
  }
};

constexpr SigLipOptions siglips[] = {{"siglip_base", 768, 12, 12, 3072},
                                     {"siglip_large", 1024, 24, 16, 4096},
                                     {"siglip_so400m", 1152, 27, 16, 4304, 14, 16}};

// One learned query attends to all the patches.
class AttentionPool {
 public:
  AttentionPool(const nn::Scope& scope, const nn::TransformerBlock::Shape& shape)
      : shape_(shape),
        latent_(scope.parameter("latent", {1, 1, shape.width},
                                nn::Init::normal(1 / std::sqrt(shape.width)))),
        q_(nn::block_linear(scope / "q", shape.width, shape.width)),
        kv_(nn::block_linear(scope / "kv", shape.width, 2 * shape.width)),
        proj_(nn::block_linear(scope / "proj", shape.width, shape.width)),
        norm_(scope / "norm", shape.width, shape.epsilon),
        mlp_(scope / "mlp", shape.width, shape.hidden, shape.mlp) {}

  // float32 [images, width]
  nn::Value operator()(const nn::Value& tokens, nn::Pass& pass) const {
    const int64_t heads = shape_.heads;
    const nn::Value both = kv_(tokens, pass, {});
    const auto part = [&](int64_t which) {
      return reshape(narrow(both, 2, which * shape_.width, shape_.width), {0, 0, heads, -1});
    };
    const nn::Value query = reshape(q_(tokens.lift(latent_), pass), {1, heads, -1, 1});
    const nn::Value logits = matmul(permute(part(0), {0, 2, 1, 3}), query).to(at::kFloat);
    const nn::Value shares = softmax(logits * std::sqrt(1.0 * heads / shape_.width), 2);
    const nn::Value mixed = matmul(permute(part(1), {0, 2, 3, 1}), shares.to(pass.type));
    const nn::Value x = proj_(reshape(mixed, {0, 1, -1}), pass).to(at::kFloat);
    return reshape(mlp_.fc2(mlp_.hidden(norm_(x), pass), pass, {.residual = x}), {0, -1});
  }

 private:
  nn::TransformerBlock::Shape shape_;
  at::Tensor latent_;
  nn::Linear q_;
  nn::Linear kv_;
  nn::Linear proj_;
  nn::LayerNorm norm_;
  nn::Mlp mlp_;
};

class SigLip : public Backbone {
 public:
  SigLip(const nn::Scope& scope, const SigLipOptions& options, int channels)
      : options_(options),
        patch_embedding_(scope.below(options.depth + 1) / "patch_embed.proj", channels,
                         options.width, options.patch_size),
        positions_(scope.below(options.depth + 1), {.grid = options.position_grid,
                                                    .width = options.width,
                                                    .antialias = options.position_antialias,
                                                    .has_class_token = false}),
        norm_(scope / "norm", options.width, siglip_eps),
        pool_(scope / "attn_pool", options.block()),
        blocks_(scope, options.block(), options.depth) {}

  // The maps are the tokens after each quarter of the blocks, through the final norm. A summary is
  // their mean, or at the end the pooled features.
  Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const override {
    nn::Patches patches = patch_embedding_(x, pass.first_stage());
    x = std::exchange(patches.tokens, {}) + positions_.of(patches);
    Encoded<nn::Value> found;
    x = blocks_(std::move(x), /*first_only=*/false, pass, [&](const nn::Value& tokens) {
      if (want == Want::pooled) return;
      const nn::Value map = patches.as_map(norm_(tokens));
      if (want == Want::maps) found.maps.push_back(map);
      if (want == Want::summaries) found.summaries.push_back(global_average(map));
    });
    found.pooled = pool_(norm_(x), pass);
    if (want == Want::summaries) found.summaries.back() = found.pooled;
    return found;
  }

  void convert_for_timm(weights::TimmModel& own, int size) const override {
    const int64_t grid = size / options_.patch_size;
    own.tensors.at("pos_embed") = positions_.resized(grid, grid).unsqueeze(0);
    own.metadata.erase("position_grid");
    own.architecture = "vit_base_patch16_siglip_224";
    own.arguments = {{"img_size", fmt::to_string(size)},
                     {"patch_size", fmt::to_string(options_.patch_size)},
                     {"embed_dim", fmt::to_string(options_.width)},
                     {"depth", fmt::to_string(options_.depth)},
                     {"num_heads", fmt::to_string(options_.heads)},
                     // timm rounds their product down.
                     {"mlp_ratio", fmt::to_string((options_.mlp_dim + 0.5) / options_.width)},
                     {"act_layer", options_.tanh_gelu ? R"("gelu_tanh")" : R"("gelu")"}};
    own.first_conv = "patch_embed.proj";
    own.classifier = "head";
  }

  int64_t features() const override { return options_.width; }

  std::array<Stage, 4> stages() const override {
    const Stage each{options_.width, options_.width};
    return {each, each, each, each};
  }

  std::array<int64_t, 4> map_sides(int64_t size) const override {
    const int64_t grid = size / options_.patch_size;
    return {grid, grid, grid, grid};
  }

  int least_size() const override { return options_.patch_size; }
  int64_t transformer_blocks() const override { return options_.depth; }

  int64_t activations(int64_t size) const override {
    return tokens(size) * options_.depth * options_.block().activations();
  }

  // A block's two sums are float32. The pool keeps about as much as a block's attention.
  Kept kept(int64_t size) const override {
    const double units = 1.0 * tokens(size) * options_.width;
    return {activations(size) + (5 - 2 * options_.depth) * units + 3.0 * size * size,
            (2 * options_.depth + 2) * units};
  }

  Kept kept_maps(int64_t size) const override { return {map_values(size), map_values(size)}; }

 private:
  int64_t tokens(int64_t size) const { return map_sides(size)[0] * map_sides(size)[0]; }

  SigLipOptions options_;
  nn::PatchEmbedding patch_embedding_;
  nn::PositionTable positions_;
  nn::LayerNorm norm_;
  AttentionPool pool_;
  nn::Transformer blocks_;
};

BackboneMaker read_siglip(config::Section section, const std::string& arch) {
  using config::between;
  SigLipOptions options = *std::ranges::find(siglips, arch, &SigLipOptions::name);
  section.read("embed_dim", options.width, "Length of a token", between(1, 8192));
  section.read("depth", options.depth, "Transformer blocks", between(1, 128));
  section.read("heads", options.heads, "Attention heads", between(1, 8192));
  section.read("mlp_dim", options.mlp_dim, "Hidden width of the MLPs", between(1, 1 << 16));
  section.read("patch_size", options.patch_size, "Side of a patch in pixels", between(1, 256));
  section.read("position_grid", options.position_grid,
               "Side of the table of positions, which is resized to a crop", between(1, 512));
  section.read("position_antialias", options.position_antialias,
               "Whether that resizing is antialiased");
  section.read("tanh_gelu", options.tanh_gelu, "Whether GELU is approximated by tanh");
  if (options.width % options.heads != 0) {
    section.reject("heads", fmt::format("must divide model.embed_dim, which is {}, got {}",
                                        options.width, options.heads));
  }
  return [options](const nn::Scope& scope, int channels) {
    return std::make_unique<SigLip>(scope, options, channels);
  };
}

KeyValues recognise_siglip(const weights::Weights& weights, const KeyValues& /*given*/) {
  const int64_t width = weights.extent("pos_embed", 3, 2);
  const int64_t patch = weights.extent("patch_embed.proj.weight", 4, 3);
  const int64_t grid = std::llround(std::sqrt(weights.extent("pos_embed", 3, 1)));
  if (width == 0 || patch == 0 || grid == 0) {
    throw InputError(
        "{} lacks SigLIP's patch embedding or table of positions; check that the file is complete",
        weights.file.string());
  }
  int depth = 0;
  while (weights.tensors.contains(fmt::format("blocks.{}.norm1.weight", depth))) ++depth;
  const SigLipOptions nearest = std::ranges::min(
      siglips, {}, [&](const SigLipOptions& known) { return std::abs(known.width - width); });
  KeyValues found = {{"arch", std::string(nearest.name)},
                     {"embed_dim", std::to_string(width)},
                     {"depth", std::to_string(depth)},
                     {"mlp_dim", std::to_string(weights.extent("blocks.0.mlp.fc1.weight", 2, 0))},
                     {"patch_size", std::to_string(patch)},
                     {"position_grid", std::to_string(grid)},
                     {"image_size", std::to_string(grid * patch)}};
  for (const std::string& key : family_of(weights).unseen_keys) {
    if (weights.metadata.contains(key)) found[key] = weights.metadata.at(key);
  }
  return found;
}

// The pool's projections are one tensor there, which is `attn_pool.qkv` on its way.
constexpr weights::Spelling siglip_in_transformers[] = {
    {".patch_embed.proj.", ".embeddings.patch_embedding."},
    {".pos_embed", ".embeddings.position_embedding.weight"},
    {".attn_pool.latent", ".head.probe"},
    {".attn_pool.qkv.", ".head.attention.in_proj_"},
    {".attn_pool.proj.", ".head.attention.out_proj."},
    {".attn_pool.norm.", ".head.layernorm."},
    {".attn_pool.mlp.", ".head.mlp."},
    {".blocks.", ".encoder.layers."},
    {".attn.q.", ".self_attn.q_proj."},
    {".attn.k.", ".self_attn.k_proj."},
    {".attn.v.", ".self_attn.v_proj."},
    {".attn.proj.", ".self_attn.out_proj."},
    {".norm1.", ".layer_norm1."},
    {".norm2.", ".layer_norm2."},
    {".norm.", ".post_layernorm."}};

void adapt_siglip(weights::Weights& weights, const weights::Card& card, bool is_from_timm) {
  // timm has the exact GELU under its earlier names.
  static const std::regex exact(
      "vit_(base_patch16|so400m_patch14)_siglip_\\d+|vit_large_patch16_siglip_(256|384)");
  std::string activation = card.text(is_from_timm ? "act_layer" : "hidden_act");
  if (activation.empty()) {
    const std::string name = card.text("architecture");
    activation = is_from_timm && std::regex_match(name, exact) ? "gelu" : "gelu_tanh";
  }
  if (activation != "gelu" && activation != "gelu_tanh" && activation != "gelu_pytorch_tanh") {
    throw InputError("{} has the activation `{}`, which is not implemented; use a SigLIP with GELU",
                     weights.file.string(), excerpt(activation));
  }
  formats::Metadata implied = {{"tanh_gelu", fmt::to_string(activation != "gelu")},
                               {"position_antialias", fmt::to_string(is_from_timm)},
                               {"mean", "[0.5, 0.5, 0.5]"},
                               {"std", "[0.5, 0.5, 0.5]"}};
  if (const auto heads = card.number(is_from_timm ? "num_heads" : "num_attention_heads"))
    implied["heads"] = fmt::to_string(*heads);
  weights.metadata.merge(implied);
}

void adapt_siglip_from_transformers(weights::Weights& weights, const weights::Card& card) {
  formats::Tensors& tensors = weights.tensors;
  weights::stack_attention(tensors);
  tensors.erase("embeddings.position_ids");
  if (tensors.erase("classifier.weight") + tensors.erase("classifier.bias") > 0) {
    log::info(
        "{}: its classifier takes the mean of the patches, which is not implemented, so it is left "
        "out",
        weights.file.string());
  }
  if (weights.extent("pos_embed", 2, 0) > 0)
    tensors["pos_embed"] = tensors["pos_embed"].unsqueeze(0);
  for (const std::string kind : {"weight", "bias"}) {
    const auto node = tensors.extract("attn_pool.qkv." + kind);
    if (!node || node.mapped().dim() == 0) continue;
    const int64_t width = node.mapped().size(0) / 3;
    tensors["attn_pool.q." + kind] = node.mapped().slice(0, 0, width);
    tensors["attn_pool.kv." + kind] = node.mapped().slice(0, width);
  }
  adapt_siglip(weights, card, /*is_from_timm=*/false);
}

std::vector<weights::Candidate> find_siglips(const formats::Tensors& tensors) {
  std::vector<weights::Candidate> found;
  for (const std::string& prefix : weights::prefixes_of(tensors, "attn_pool.latent")) {
    if (tensors.contains(prefix + "cls_token") || !tensors.contains(prefix + "pos_embed")) continue;
    found.push_back(
        {prefix, std::identity(), [](weights::Weights& weights, const weights::Card& card) {
           adapt_siglip(weights, card, /*is_from_timm=*/true);
         }});
  }
  for (const std::string& prefix : weights::prefixes_of(tensors, "head.probe")) {
    found.push_back(
        {prefix,
         [](const std::string& name) { return weights::to_ours(name, siglip_in_transformers); },
         adapt_siglip_from_transformers});
  }
  return found;
}

formats::Tensors name_siglip_for(weights::Library library, formats::Tensors tensors,
                                 const formats::Metadata& /*metadata*/) {
  if (library == weights::Library::timm) return tensors;
  if (library == weights::Library::dinov2)
    throw InputError("DINOv2's code has no SigLIP; use --names timm or --names transformers");
  weights::split_attention(tensors);
  tensors["pos_embed"] = tensors["pos_embed"].squeeze(0);
  for (const std::string kind : {"weight", "bias"}) {
    tensors["attn_pool.qkv." + kind] = at::cat({tensors.extract("attn_pool.q." + kind).mapped(),
                                                tensors.extract("attn_pool.kv." + kind).mapped()});
  }
  formats::Tensors renamed;
  for (const auto& [name, tensor] : tensors) {
    const std::string theirs = weights::to_theirs(name, siglip_in_transformers);
    renamed[theirs == name ? name : "vision_model." + theirs] = tensor;
  }
  return renamed;
}

Family siglip_family() {
  Family family{
      .name = "SigLIP",
      .keys = {"embed_dim", "depth", "heads", "mlp_dim", "patch_size", "position_grid",
               "position_antialias", "tanh_gelu"},
      .unseen_keys = {"heads", "position_antialias", "tanh_gelu"},
      .input_weight = "patch_embed.proj.weight",
      .naming = {{.timm_names = "vit_(base|large|so400m)_patch\\d+_siglip_\\d+",
                  .model_types = {"siglip", "siglip_vision_model"},
                  .fixed = {{"global_pool", "map"}, {"layer_norm_eps", "1e-06"}},
                  .arguments = {"img_size", "patch_size", "embed_dim", "depth", "num_heads",
                                "mlp_ratio", "act_layer", "dynamic_img_size"}},
                 find_siglips,
                 name_siglip_for},
      .read = read_siglip,
      .recognise = recognise_siglip,
      .downloads = {{"siglip_base", "hf:google/siglip-base-patch16-224"}},
      .needs_adamw = true,
      .keys_for_size = [](int size) -> KeyValues {
        return {{"patch_size", std::to_string(std::clamp(size / 8, 1, 16))}};
      }};
  for (const SigLipOptions& known : siglips) family.architectures.emplace_back(known.name);
  return family;
}

const Registry<Family> siglip_entry(siglip_family);

}  // namespace
}  // namespace swav::model

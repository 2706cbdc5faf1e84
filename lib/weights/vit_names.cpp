#include <cmath>
#include <ranges>
#include <regex>

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "weights/naming.h"
#include "weights/spelling.h"

namespace swav::weights {
namespace {

// The first three stand for `attn.qkv`.
constexpr Spelling in_transformers[] = {
    {".attn.q.", ".attention.attention.query."},
    {".attn.k.", ".attention.attention.key."},
    {".attn.v.", ".attention.attention.value."},
    {".attn.proj.", ".attention.output.dense."},
    {".ls1.gamma", ".layer_scale1.lambda1"},
    {".ls2.gamma", ".layer_scale2.lambda1"},
    {".blocks.", ".encoder.layer."},
    {".norm.", ".layernorm."},
    {".patch_embed.proj.", ".embeddings.patch_embeddings.projection."},
    {".pos_embed", ".embeddings.position_embeddings"},
    {".cls_token", ".embeddings.cls_token"},
    {".mask_token", ".embeddings.mask_token"},
    {".register_tokens", ".embeddings.register_tokens"}};

// Where ViTModel differs from Dinov2Model.
constexpr Spelling in_vit_model[] = {{".norm1.", ".layernorm_before."},
                                     {".norm2.", ".layernorm_after."},
                                     {".mlp.fc1.", ".intermediate.dense."},
                                     {".mlp.fc2.", ".output.dense."}};

constexpr Spelling swiglu_in_dinov2[] = {{".mlp.fc1.", ".mlp.w12."}, {".mlp.fc2.", ".mlp.w3."}};
constexpr Spelling swiglu_in_transformers[] = {{".mlp.fc1.", ".mlp.weights_in."},
                                               {".mlp.fc2.", ".mlp.weights_out."}};

enum Layout { ours, dinov2_model, vit_model };

// DINOv2 may keep its blocks in chunks, and transformers 5 has other names in memory than in files.
std::string as_usual(std::string name) {
  static const std::regex chunk(R"(^blocks\.\d+(\.\d+\.))");
  if (name.starts_with("blocks.")) return std::regex_replace(name, chunk, "blocks$1");
  if (!name.starts_with("layers.")) return name;
  for (const auto& [newer, older] :
       {std::pair<std::string_view, std::string_view>("layers.", "encoder.layer."),
        {".q_proj.", ".attention.query."},
        {".k_proj.", ".attention.key."},
        {".v_proj.", ".attention.value."},
        {".o_proj.", ".output.dense."}}) {
    if (const size_t at = name.find(newer); at != std::string::npos)
      name.replace(at, newer.size(), older);
  }
  return name;
}

// Some of timm's models add the class token's position into it, and keep no row for it.
void restore_class_position(Weights& weights) {
  const int64_t rows = weights.extent("pos_embed", 3, 1);
  const int64_t side = std::llround(std::sqrt(rows));
  if (rows == 0 || side * side != rows) return;
  at::Tensor& table = weights.tensors.at("pos_embed");
  table = at::cat({table.new_zeros({table.size(0), 1, table.size(2)}), table}, 1);
}

// The same weights give other features in each library, by how it resizes the positions.
template <Layout From>
void adapt_vit(Weights& weights, const Card& card) {
  formats::Tensors& tensors = weights.tensors;
  for (const char* other :
       {"dist_token", "embeddings.distillation_token", "norm_pre.weight", "fc_norm.weight",
        "attn_pool.latent", "rope.periods", "storage_tokens"}) {
    if (!tensors.contains(other)) continue;
    throw InputError(
        "{} has {}, so it is a kind of transformer that would give wrong features "
        "here; use a plain ViT, DINO or DINOv2",
        weights.file.string(), other);
  }
  stack_attention(tensors);
  restore_class_position(weights);
  if (auto node = tensors.extract("reg_token")) tensors["register_tokens"] = node.mapped();
  const auto mask_token = tensors.extract("mask_token");
  const bool is_dinov2 = !mask_token.empty();
  if (is_dinov2 && mask_token.mapped().any().item<bool>())
    tensors.emplace("ibot.mask_token", mask_token.mapped());

  formats::Metadata implied;
  if (auto eps = card.number("layer_norm_eps")) implied["layer_norm_eps"] = fmt::to_string(*eps);
  if (const int64_t width = weights.extent("cls_token", 3, 2); width == 1280 || width == 1408)
    implied["heads"] = "16";  // as every ViT-H and plain ViT-g has
  for (const auto& [size, heads] : {std::pair("_tiny_", 3),
                                    {"_small_", 6},
                                    {"_medium_", 8},
                                    {"_base_", 12},
                                    {"_large_", 16},
                                    {"_huge_", 16}}) {
    if (card.text("architecture").find(size) != std::string::npos)
      implied["heads"] = std::to_string(heads);
  }
  for (const char* key : {"num_attention_heads", "num_heads"}) {
    if (const auto heads = card.number(key)) implied["heads"] = fmt::to_string(*heads);
  }
  const bool is_antialiased = (From == ours && !is_dinov2) || tensors.contains("register_tokens");
  implied["position_antialias"] = fmt::to_string(is_antialiased);
  implied["position_offset"] = From == ours && !is_antialiased ? "0.1" : "0";
  implied.emplace("layer_norm_eps", From == vit_model ? "1e-12" : "1e-06");
  weights.metadata.merge(implied);
}

// Its ViT-S has twice the usual heads, which no tensor shows.
void adapt_moco_v3(Weights& weights, const Card& card) {
  adapt_vit<ours>(weights, card);
  if (weights.extent("cls_token", 3, 2) == 384) weights.metadata.emplace("heads", "12");
}

template <Layout From>
Candidate vit_candidate(std::string prefix) {
  const auto rename = [](const std::string& name) {
    if (From == ours) return to_ours(as_usual(name), swiglu_in_dinov2);
    return to_ours(
        to_ours(as_usual(name), in_transformers),
        From == vit_model ? std::span<const Spelling>(in_vit_model) : swiglu_in_transformers);
  };
  return {std::move(prefix), rename, adapt_vit<From>};
}

void fold_class_position(formats::Tensors& tensors) {
  at::Tensor& table = tensors.at("pos_embed");
  tensors.at("cls_token") = tensors.at("cls_token").add(table.slice(1, 0, 1));
  table = table.slice(1, 1);
  tensors["reg_token"] = tensors.extract("register_tokens").mapped();
}

std::vector<Candidate> find_vits(const formats::Tensors& tensors) {
  std::vector<Candidate> found;
  for (const auto& [prefix, rest] : names_around(tensors, "cls_token")) {
    if (!rest.empty()) continue;
    if (tensors.contains(prefix + "blocks.0.attn.qkv.weight") ||
        tensors.contains(prefix + "blocks.0.0.attn.qkv.weight")) {
      found.push_back(vit_candidate<ours>(prefix));
      if (prefix.ends_with("base_encoder.")) found.back().adapt = adapt_moco_v3;
    }
    if (!prefix.ends_with("embeddings.")) continue;
    const std::string outer = prefix.substr(0, prefix.rfind("embeddings."));
    const auto has_in_block = [&](const char* name) {
      return tensors.contains(outer + "encoder.layer.0." + name) ||
             tensors.contains(outer + "layers.0." + name);
    };
    if (has_in_block("norm1.weight")) found.push_back(vit_candidate<dinov2_model>(outer));
    if (has_in_block("layernorm_before.weight")) found.push_back(vit_candidate<vit_model>(outer));
  }
  return found;
}

formats::Tensors name_vit_for(Library library, formats::Tensors tensors,
                              const formats::Metadata& metadata) {
  const bool is_dinov2 = tensors.contains("blocks.0.ls1.gamma");
  if (library == Library::timm) {
    if (tensors.contains("register_tokens")) fold_class_position(tensors);
    return tensors;
  }
  if (!is_dinov2 && tensors.contains("register_tokens"))
    throw InputError("only timm has a ViT with registers and no LayerScale; use --names timm");
  if (is_dinov2 || library == Library::dinov2)
    tensors["mask_token"] = at::zeros({1, tensors.at("cls_token").size(2)});
  const bool is_gated = metadata.at("swiglu") == "true";
  if (library == Library::dinov2) return is_gated ? to_theirs(tensors, swiglu_in_dinov2) : tensors;
  if (is_gated && !is_dinov2)
    throw InputError("transformers has no ViT with SwiGLU and no LayerScale; use --names timm");
  split_attention(tensors);
  tensors = to_theirs(tensors, in_transformers);
  if (is_gated) return to_theirs(tensors, swiglu_in_transformers);
  return is_dinov2 ? tensors : to_theirs(tensors, in_vit_model);
}

}  // namespace

Naming vit_naming() {
  return {{.timm_names = "(vit|deit|deit3)_(tiny|small|medium|base|large|huge|giant)_patch\\d+_("
                         "\\d+(_in21k|_dino|_"
                         "sam)?|(reg4_)?dinov2)",
           .model_types = {"vit", "vit_mae", "vit_msn", "dinov2", "dinov2_with_registers"},
           .fixed = {{"hidden_act", "gelu"},
                     {"act_layer", "gelu"},
                     {"global_pool", "token"},
                     {"class_token", "true"},
                     {"qkv_bias", "true"}},
           .arguments = {"img_size", "patch_size", "embed_dim", "depth", "num_heads", "init_values",
                         "mlp_ratio", "reg_tokens", "no_embed_class", "dynamic_img_size"}},
          find_vits,
          name_vit_for};
}

}  // namespace swav::weights

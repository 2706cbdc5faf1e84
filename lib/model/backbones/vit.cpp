// Dosovitskiy et al., "An Image is Worth 16x16 Words", 2021, with DINOv2's LayerScale and
// registers: without the classifier, and under the names that timm and DINOv2 share.

#include <algorithm>
#include <cmath>
#include <ranges>

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/upsample_bicubic2d.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "model/backbone.h"
#include "model/card.h"
#include "model/layers.h"

namespace swav::model {
namespace {

constexpr int64_t head_width = 64;
constexpr int64_t mlp_ratio = 4;
constexpr int64_t vit_stages = 4;
constexpr int usual_image_size = 224;

constexpr std::pair<std::string_view, int> vit_widths[] = {
    {"vit_tiny", 192}, {"vit_small", 384}, {"vit_base", 768}};

struct VitOptions {
  int width;
  int depth = 12;
  config::Auto<int> heads;
  int patch_size = 16;
  int registers = 0;
  bool layer_scale = false;
  double layer_norm_eps = 1e-6;
  config::Auto<int> position_grid;
  double position_offset = 0;
  bool position_antialias = true;

  int64_t head_count() const { return heads.value_or(std::max<int64_t>(width / head_width, 1)); }
  int64_t grid() const {
    return position_grid.value_or(std::max(usual_image_size / patch_size, 1));
  }
};

Linear vit_linear(const Scope& scope, int64_t inputs, int64_t outputs) {
  return {scope, inputs, outputs, Init::normal(0.02), Init::constant(0)};
}

// In float32, as the tokens are between the blocks.
class LayerNorm {
 public:
  LayerNorm(const Scope& scope, const VitOptions& options)
      : weight_(scope.parameter("weight", {options.width}, Init::constant(1))),
        bias_(scope.parameter("bias", {options.width}, Init::constant(0))),
        eps_(options.layer_norm_eps) {}

  at::Tensor operator()(const at::Tensor& x) const {
    return at::layer_norm(x, weight_.sizes(), weight_, bias_, eps_);
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double eps_;
};

class TransformerBlock {
 public:
  TransformerBlock(const Scope& scope, const VitOptions& options)
      : heads_(options.head_count()),
        norm1_(scope / "norm1", options),
        qkv_(vit_linear(scope / "attn.qkv", options.width, int64_t{3} * options.width)),
        proj_(vit_linear(scope / "attn.proj", options.width, options.width)),
        norm2_(scope / "norm2", options),
        fc1_(vit_linear(scope / "mlp.fc1", options.width, mlp_ratio * options.width)),
        fc2_(vit_linear(scope / "mlp.fc2", mlp_ratio * options.width, options.width)) {
    if (!options.layer_scale) return;
    gamma1_ = scope.parameter("ls1.gamma", {options.width}, Init::constant(1e-5));
    gamma2_ = scope.parameter("ls2.gamma", {options.width}, Init::constant(1e-5));
  }

  // On float32 [images, tokens, width].
  at::Tensor operator()(at::Tensor x, Pass& pass) const {
    // [3, images, heads, tokens, a head's width]
    const std::vector<at::Tensor> qkv =
        qkv_(norm1_(x), pass).unflatten(2, {3, heads_, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const at::Tensor mixed = at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]);
    x = add_branch(x, proj_(mixed.transpose(1, 2).flatten(2), pass), gamma1_);
    return add_branch(x, fc2_(at::gelu(fc1_(norm2_(x), pass)), pass), gamma2_);
  }

 private:
  static at::Tensor add_branch(const at::Tensor& x, const at::Tensor& y, const at::Tensor& gamma) {
    return gamma.defined() ? x.addcmul(y.to(at::kFloat), gamma) : x.add(y);
  }

  int64_t heads_;
  LayerNorm norm1_;
  Linear qkv_;
  Linear proj_;
  LayerNorm norm2_;
  Linear fc1_;
  Linear fc2_;
  at::Tensor gamma1_;
  at::Tensor gamma2_;
};

class VisionTransformer : public Backbone {
 public:
  VisionTransformer(const Scope& scope, const VitOptions& options)
      : options_(options),
        class_token_(scope.parameter("cls_token", {1, 1, options.width}, Init::normal(1e-6))),
        positions_(scope.parameter("pos_embed",
                                   {1, 1 + options.grid() * options.grid(), options.width},
                                   Init::normal(0.02))),
        norm_(scope / "norm", options) {
    const int64_t patch = options.patch_size;
    const Init init = Init::uniform(1 / std::sqrt(3.0 * patch * patch));
    patch_weight_ =
        scope.parameter("patch_embed.proj.weight", {options.width, 3, patch, patch}, init);
    patch_bias_ = scope.parameter("patch_embed.proj.bias", {options.width}, init);
    if (options.registers > 0) {
      registers_ = scope.parameter("register_tokens", {1, options.registers, options.width},
                                   Init::normal(1e-6));
    }
    for (int i = 0; i < options.depth; ++i)
      blocks_.emplace_back(scope / fmt::format("blocks.{}", i), options);
  }

  // The maps are the patch tokens after each quarter of the blocks, through the final norm. A
  // summary is the class token there, and the mean of those.
  Features operator()(at::Tensor x, Pass& pass, Want want) const override {
    const int64_t grid = x.size(2) / options_.patch_size;
    x = embed(x, grid, pass);
    Features found;
    for (int64_t stage = 1, done = 0; stage <= vit_stages; ++stage) {
      for (; done * vit_stages < stage * options_.depth; ++done) x = blocks_[done](x, pass);
      if (want == Want::pooled) continue;
      const at::Tensor patches = norm_(x.slice(1, 1 + options_.registers));
      if (want == Want::maps) {
        found.maps.push_back(patches.unflatten(1, {grid, grid}).permute({0, 3, 1, 2}));
      } else {
        found.summaries.push_back(at::cat({norm_(x.select(1, 0)), patches.mean(1)}, 1));
      }
    }
    found.pooled = norm_(x.select(1, 0));
    return found;
  }

  int64_t features() const override { return options_.width; }

  std::array<Stage, 4> stages() const override {
    const Stage each{options_.width, int64_t{2} * options_.width};
    return {each, each, each, each};
  }

  int least_size() const override { return options_.patch_size; }

  int64_t activations(int64_t size) const override {
    const int64_t grid = size / options_.patch_size;
    // Two sums, two norms, q, k, v and their mixture, and the MLP before and after its GELU.
    return (1 + options_.registers + grid * grid) * options_.depth * options_.width *
           (8 + 2 * mlp_ratio);
  }

  std::map<std::string, std::string> advice(int size) const override {
    if (size / options_.patch_size >= 4) return {};
    return {{"patch_size", fmt::format("is {}, which leaves crops of {} pixels few patches; use {}",
                                       options_.patch_size, size, std::max(size / 8, 1))}};
  }

 private:
  // The class token, the registers, which have no position, and the patches in rows. Pixels beyond
  // the last whole patch are left out, as by a strided convolution.
  at::Tensor embed(const at::Tensor& x, int64_t grid, const Pass& pass) const {
    const int64_t patch = options_.patch_size;
    const at::Tensor patches = x.permute({0, 2, 3, 1})
                                   .slice(1, 0, grid * patch)
                                   .slice(2, 0, grid * patch)
                                   .unflatten(2, {grid, patch})
                                   .unflatten(1, {grid, patch})
                                   .transpose(2, 3)
                                   .reshape({x.size(0), grid * grid, patch * patch * 3});
    const at::Tensor weight = patch_weight_.permute({0, 2, 3, 1}).flatten(1);
    std::vector<at::Tensor> tokens = {class_token_.add(positions_.slice(1, 0, 1))};
    if (registers_.defined()) tokens.push_back(registers_);
    for (at::Tensor& token : tokens) token = token.expand({x.size(0), -1, -1});
    tokens.push_back(at::linear(patches, weight.to(pass.type), patch_bias_.to(pass.type))
                         .add(patch_positions(grid)));
    return at::cat(tokens, 1);
  }

  // Bicubic resizing is linear, so two products do it, whose gradient is deterministic on a GPU.
  at::Tensor patch_positions(int64_t grid) const {
    const int64_t own = options_.grid();
    at::Tensor table = positions_.select(0, 0).slice(0, 1);
    if (grid == own) return table;
    at::Tensor& resize = resizers_[grid];
    if (!resize.defined()) {
      const at::Tensor identity = at::eye(own).view({1, 1, own, own});
      const double scale = (grid + options_.position_offset) / own;
      resize = (options_.position_antialias
                    ? at::_upsample_bicubic2d_aa(identity, {grid, own}, false, scale, 1.0)
                    : at::upsample_bicubic2d(identity, {grid, own}, false, scale, 1.0))
                   .view({grid, own})
                   .to(table.device(), at::kFloat, /*non_blocking=*/true);
    }
    const at::Tensor rows = resize.mm(table.reshape({own, -1})).view({grid, own, -1});
    return resize.expand({grid, -1, -1}).bmm(rows).flatten(0, 1);
  }

  VitOptions options_;
  at::Tensor class_token_;
  at::Tensor positions_;  // [1, the class token and each patch, width]
  at::Tensor registers_;
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  std::vector<TransformerBlock> blocks_;
  LayerNorm norm_;
  mutable std::map<int64_t, at::Tensor> resizers_;  // [grid, the table's grid], by grid
};

BackboneMaker read_vit(config::Section section, const std::string& arch) {
  using config::between;
  VitOptions options{std::ranges::find(vit_widths, arch, [](auto& w) { return w.first; })->second};
  section.read("embed_dim", options.width,
               "Length of a token: 192 for tiny, 384 for small, 768 for base", between(1, 8192));
  section.read("depth", options.depth, "Transformer blocks", between(1, 128));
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
  return
      [options](const Scope& scope) { return std::make_unique<VisionTransformer>(scope, options); };
}

// Parts of names: ours, Dinov2Model's and ViTModel's. The first three stand for `attn.qkv`.
constexpr std::array<std::string_view, 3> vit_spellings[] = {
    {".attn.q.", ".attention.attention.query.", ".attention.attention.query."},
    {".attn.k.", ".attention.attention.key.", ".attention.attention.key."},
    {".attn.v.", ".attention.attention.value.", ".attention.attention.value."},
    {".attn.proj.", ".attention.output.dense.", ".attention.output.dense."},
    {".norm1.", ".norm1.", ".layernorm_before."},
    {".norm2.", ".norm2.", ".layernorm_after."},
    {".mlp.fc1.", ".mlp.fc1.", ".intermediate.dense."},
    {".mlp.fc2.", ".mlp.fc2.", ".output.dense."},
    {".ls1.gamma", ".layer_scale1.lambda1", ".layer_scale1.lambda1"},
    {".ls2.gamma", ".layer_scale2.lambda1", ".layer_scale2.lambda1"},
    {".blocks.", ".encoder.layer.", ".encoder.layer."},
    {".norm.", ".layernorm.", ".layernorm."},
    {".patch_embed.proj.", ".embeddings.patch_embeddings.projection.",
     ".embeddings.patch_embeddings.projection."},
    {".pos_embed", ".embeddings.position_embeddings", ".embeddings.position_embeddings"},
    {".cls_token", ".embeddings.cls_token", ".embeddings.cls_token"},
    {".mask_token", ".embeddings.mask_token", ".embeddings.mask_token"},
    {".register_tokens", ".embeddings.register_tokens", ".embeddings.register_tokens"}};

enum Spelling { ours, dinov2_model, vit_model };

std::string respell(const std::string& name, Spelling from, Spelling to) {
  std::string text = '.' + name;
  for (const auto& words : vit_spellings) {
    if (const size_t at = text.find(words.at(from)); at != std::string::npos)
      text.replace(at, words.at(from).size(), words.at(to));
  }
  return text.substr(1);
}

// The tensors whose names have `part`, each with its name split around that.
std::vector<std::pair<std::string, std::string>> names_around(const formats::Tensors& tensors,
                                                              std::string_view part) {
  std::vector<std::pair<std::string, std::string>> found;
  for (const std::string& name : std::views::keys(tensors)) {
    if (const size_t at = name.find(part); at != std::string::npos)
      found.emplace_back(name.substr(0, at), name.substr(at + part.size()));
  }
  return found;
}

// Joins q, k and v where all three are there and alike; the rest is then found to be missing.
void stack_attention(formats::Tensors& tensors) {
  for (const auto& [block, kind] : names_around(tensors, ".attn.q.")) {
    std::vector<at::Tensor> parts;
    for (const char part : {'q', 'k', 'v'}) {
      const auto node = tensors.extract(fmt::format("{}.attn.{}.{}", block, part, kind));
      if (node && node.mapped().dim() > 0 &&
          (parts.empty() || node.mapped().sizes() == parts[0].sizes()))
        parts.push_back(node.mapped());
    }
    if (parts.size() == 3) tensors[fmt::format("{}.attn.qkv.{}", block, kind)] = at::cat(parts);
  }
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
template <Spelling From>
void adapt_vit(Weights& weights) {
  formats::Tensors& tensors = weights.tensors;
  // Beside a file of another name, a config.json may be anything's.
  const Card card = is_hub_file(weights.file) ? Card(weights.file) : Card();
  card.require({{"hidden_act", "gelu"}, {"global_pool", "token"}});
  for (const char* other : {"dist_token", "embeddings.distillation_token", "norm_pre.weight",
                            "fc_norm.weight", "attn_pool.latent", "blocks.0.mlp.w12.weight"}) {
    if (!tensors.contains(other)) continue;
    throw InputError(
        "{} has {}, so it is a kind of transformer that would give wrong features "
        "here; use a plain ViT, DINO or DINOv2",
        weights.file.string(), other);
  }
  stack_attention(tensors);
  restore_class_position(weights);
  if (auto node = tensors.extract("reg_token")) tensors["register_tokens"] = node.mapped();
  const bool is_dinov2 = tensors.erase("mask_token") > 0;

  formats::Metadata facts = card.preprocessing();
  if (auto eps = card.number("layer_norm_eps")) facts["layer_norm_eps"] = fmt::to_string(*eps);
  if (auto heads = card.number("num_attention_heads")) facts["heads"] = fmt::to_string(*heads);
  const bool is_antialiased = (From == ours && !is_dinov2) || tensors.contains("register_tokens");
  facts["position_antialias"] = fmt::to_string(is_antialiased);
  facts["position_offset"] = From == ours && !is_antialiased ? "0.1" : "0";
  facts.emplace("layer_norm_eps", From == vit_model ? "1e-12" : "1e-06");
  weights.metadata.merge(facts);
}

template <Spelling From>
Candidate vit_candidate(std::string prefix) {
  return {std::move(prefix), [](const std::string& name) { return respell(name, From, ours); },
          adapt_vit<From>};
}

std::vector<Candidate> find_vits(const formats::Tensors& tensors) {
  std::vector<Candidate> found;
  for (const auto& [prefix, rest] : names_around(tensors, "cls_token")) {
    if (!rest.empty()) continue;
    if (tensors.contains(prefix + "blocks.0.attn.qkv.weight"))
      found.push_back(vit_candidate<ours>(prefix));
    if (!prefix.ends_with("embeddings.")) continue;
    const std::string outer = prefix.substr(0, prefix.rfind("embeddings."));
    if (tensors.contains(outer + "encoder.layer.0.norm1.weight"))
      found.push_back(vit_candidate<dinov2_model>(outer));
    if (tensors.contains(outer + "encoder.layer.0.layernorm_before.weight"))
      found.push_back(vit_candidate<vit_model>(outer));
  }
  return found;
}

Facts recognise_vit(const Weights& weights, const Facts& /*given*/) {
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
  Facts facts = {{"arch", std::string(nearest.first)},
                 {"embed_dim", std::to_string(width)},
                 {"depth", std::to_string(depth)},
                 {"patch_size", std::to_string(patch)},
                 {"registers", std::to_string(weights.extent("register_tokens", 3, 1))},
                 {"layer_scale", fmt::to_string(weights.tensors.contains("blocks.0.ls1.gamma"))},
                 {"position_grid", std::to_string(grid)},
                 {"image_size", std::to_string(size)}};
  for (const std::string& key : weights.family->unseen_keys) {
    if (weights.metadata.contains(key)) facts[key] = weights.metadata.at(key);
  }
  return facts;
}

void fold_class_position(formats::Tensors& tensors) {
  at::Tensor& table = tensors.at("pos_embed");
  tensors.at("cls_token") = tensors.at("cls_token").add(table.slice(1, 0, 1));
  table = table.slice(1, 1);
  tensors["reg_token"] = tensors.extract("register_tokens").mapped();
}

formats::Tensors name_vit_for(Library library, formats::Tensors tensors) {
  const bool is_dinov2 = tensors.contains("blocks.0.ls1.gamma");
  if (library == Library::timm) {
    if (tensors.contains("register_tokens")) fold_class_position(tensors);
    return tensors;
  }
  if (!is_dinov2 && tensors.contains("register_tokens"))
    throw InputError("only timm has a ViT with registers and no LayerScale; use --names timm");
  if (is_dinov2 || library == Library::dinov2)
    tensors["mask_token"] = at::zeros({1, tensors.at("cls_token").size(2)});
  if (library == Library::dinov2) return tensors;

  for (const auto& [block, kind] : names_around(tensors, ".attn.qkv.")) {
    const auto node = tensors.extract(fmt::format("{}.attn.qkv.{}", block, kind));
    for (int i = 0; const at::Tensor& part : node.mapped().chunk(3))
      tensors[fmt::format("{}.attn.{}.{}", block, "qkv"[i++], kind)] = part;
  }
  formats::Tensors renamed;
  for (const auto& [name, tensor] : tensors)
    renamed[respell(name, ours, is_dinov2 ? dinov2_model : vit_model)] = tensor;
  return renamed;
}

}  // namespace

Family vit_family() {
  Family family{
      .keys = {"embed_dim", "depth", "heads", "patch_size", "registers", "layer_scale",
               "layer_norm_eps", "position_grid", "position_offset", "position_antialias"},
      .unseen_keys = {"heads", "layer_norm_eps", "position_offset", "position_antialias"},
      .find = find_vits,
      .read = read_vit,
      .recognise = recognise_vit,
      .name_for = name_vit_for};
  for (const auto& [name, width] : vit_widths) family.architectures.emplace_back(name);
  return family;
}

}  // namespace swav::model

// Dosovitskiy et al., "An Image is Worth 16x16 Words", 2021, with DINOv2's LayerScale and
// registers: without the classifier, and under the names that timm and DINOv2 share.

#include <algorithm>
#include <cmath>

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/upsample_bicubic2d.h>

#include "base/error.h"
#include "model/backbones/names.h"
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
struct LayerNorm : ops::LayerNorm {
  LayerNorm(const Scope& scope, const VitOptions& options)
      : ops::LayerNorm{scope.parameter("weight", {options.width}, Init::constant(1)),
                       scope.parameter("bias", {options.width}, Init::constant(0)),
                       options.layer_norm_eps} {}

  Graph::Value describe(Graph& graph, const Graph::Value& x) const {
    return graph("layer_norm", {x, graph.tensor(weight), graph.tensor(bias)}, {{"eps", epsilon}});
  }
};

class TransformerBlock {
 public:
  TransformerBlock(const Scope& scope, const VitOptions& options)
      : heads_(options.head_count()),
        scale_(1 / std::sqrt(options.width / heads_)),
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

  const LayerNorm& first_norm() const { return norm1_; }

  // From [images, tokens, width] to its first `wanted` tokens. They come through first_norm(), and
  // leave through the next block's, if there is one.
  ops::Tokens operator()(ops::Tokens x, int64_t wanted, const TransformerBlock* next,
                         Pass& pass) const {
    // Split before they are transposed, so that their gradients join in the layer's own order.
    std::vector<at::Tensor> qkv = qkv_(x.normed, pass, {}).unflatten(2, {3, heads_, -1}).unbind(2);
    if (wanted < x.sum.size(1)) {
      x.sum = x.sum.slice(1, 0, wanted);
      qkv[0] = qkv[0].slice(1, 0, wanted);
    }
    for (at::Tensor& each : qkv) each = each.transpose(1, 2);  // [images, heads, tokens, width]
    const at::Tensor mixed = at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]);
    x = proj_.add_norm(mixed.transpose(1, 2).flatten(2), pass, {gamma1_, x.sum}, norm2_);
    const at::Tensor hidden = fc1_(x.normed, pass, {.gelu = true});
    if (!next) return {fc2_(hidden, pass, {gamma2_, x.sum})};
    return fc2_.add_norm(hidden, pass, {gamma2_, x.sum}, next->norm1_);
  }

  Graph::Value describe(Graph& graph, Graph::Value x) const {
    const auto add = [&](const Graph::Value& y, const at::Tensor& gamma) {
      return graph("add", {x, gamma.defined() ? graph("mul", {y, graph.tensor(gamma)}) : y});
    };
    const Graph::Value mixed = graph("attention", {qkv_.describe(graph, norm1_.describe(graph, x))},
                                     {{"heads", heads_}, {"scale", scale_}});
    x = add(proj_.describe(graph, mixed), gamma1_);
    const Graph::Value hidden = graph("gelu", {fc1_.describe(graph, norm2_.describe(graph, x))});
    return add(fc2_.describe(graph, hidden), gamma2_);
  }

 private:
  int64_t heads_;
  double scale_;  // of the attention's logits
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
  VisionTransformer(const Scope& scope, const VitOptions& options, int channels)
      : options_(options),
        class_token_(scope.parameter("cls_token", {1, 1, options.width}, Init::normal(1e-6))),
        positions_(scope.parameter("pos_embed",
                                   {1, 1 + options.grid() * options.grid(), options.width},
                                   Init::normal(0.02))),
        norm_(scope / "norm", options) {
    const int64_t patch = options.patch_size;
    const Init init = Init::uniform(1 / std::sqrt(1.0 * channels * patch * patch));
    patch_weight_ =
        scope.parameter("patch_embed.proj.weight", {options.width, channels, patch, patch}, init);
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
    const int64_t rows = x.size(2) / options_.patch_size;
    const int64_t columns = x.size(3) / options_.patch_size;
    x = embed(x, rows, columns, pass);
    ops::Tokens tokens{x, blocks_.front().first_norm()(x)};
    Features found;
    for (int64_t stage = 1, done = 0; stage <= vit_stages; ++stage) {
      for (; done * vit_stages < stage * options_.depth; ++done) {
        const TransformerBlock* next = done + 1 < options_.depth ? &blocks_[done + 1] : nullptr;
        const int64_t wanted = want == Want::pooled && !next ? 1 : x.size(1);
        tokens = blocks_[done](std::move(tokens), wanted, next, pass);
        x = tokens.sum;
      }
      if (want == Want::pooled) continue;
      const at::Tensor patches = norm_(x.slice(1, 1 + options_.registers));
      if (want == Want::maps) {
        found.maps.push_back(patches.unflatten(1, {rows, columns}).permute({0, 3, 1, 2}));
      } else {
        found.summaries.push_back(at::cat({norm_(x.select(1, 0)), patches.mean(1)}, 1));
      }
    }
    found.pooled = norm_(x.select(1, 0));
    return found;
  }

  Graph::Features describe(Graph& graph) const override {
    const Graph::Value map =
        graph("conv2d", {Graph::input, graph.tensor(patch_weight_), graph.tensor(patch_bias_)},
              {{"stride", options_.patch_size}, {"padding", 0}, {"dilation", 1}});
    Graph::Value x = describe_tokens(graph, map);
    Graph::Features found;
    for (int64_t stage = 1, done = 0; stage <= vit_stages; ++stage) {
      for (; done * vit_stages < stage * options_.depth; ++done)
        x = blocks_[done].describe(graph, x);
      const Graph::Value patches = norm_.describe(graph, graph.skip(x, 1, 1 + options_.registers));
      found.maps.push_back(graph("reshape_as", {graph.permute(patches, {0, 2, 1}), map}));
    }
    found.pooled = norm_.describe(graph, graph.reshape(graph.narrow(x, 1, 0, 1), {0, -1}));
    return found;
  }

  // The table of positions is resized here, since timm would do it in its own way.
  TimmModel for_timm(TimmModel own, int size) const override {
    const int64_t grid = size / options_.patch_size;
    const at::Tensor patches = patch_positions(grid, grid).unsqueeze(0);
    own.tensors.at("pos_embed") = at::cat({positions_.slice(1, 0, 1), patches}, 1);
    own.tensors = name_vit_for(Library::timm, std::move(own.tensors));
    std::erase_if(own.metadata,
                  [](const auto& fact) { return fact.first.starts_with("position_"); });
    own.architecture = "vit_small_patch16_224";
    own.arguments = {{"img_size", fmt::to_string(size)},
                     {"patch_size", fmt::to_string(options_.patch_size)},
                     {"embed_dim", fmt::to_string(options_.width)},
                     {"depth", fmt::to_string(options_.depth)},
                     {"num_heads", fmt::to_string(options_.head_count())},
                     {"init_values", options_.layer_scale ? "1e-5" : "null"},
                     {"reg_tokens", fmt::to_string(options_.registers)},
                     {"no_embed_class", fmt::to_string(options_.registers > 0)}};
    own.first_conv = "patch_embed.proj";
    own.classifier = "head";
    if (options_.layer_norm_eps != VitOptions().layer_norm_eps) {
      own.remark = fmt::format(
          "It was trained with a LayerNorm epsilon of {} and timm has 1e-6, so the features there "
          "differ slightly.",
          options_.layer_norm_eps);
    }
    return own;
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

  int64_t activations(int64_t size) const override {
    const int64_t grid = size / options_.patch_size;
    // Two sums, two norms, q, k, v and their mixture, and the MLP before and after its GELU.
    return (1 + options_.registers + grid * grid) * options_.depth * options_.width *
           (8 + 2 * mlp_ratio);
  }

  // Of those, the two sums are float32. LayerScale's gradient needs both branches too.
  Kept kept(int64_t size) const override {
    const double units = 1.0 * activations(size) / (8 + 2 * mlp_ratio);
    return {units * (6 + 2 * mlp_ratio + (options_.layer_scale ? 2 : 0)) + 3.0 * size * size,
            2 * units};
  }

  // The final norm's float32 output, and the head's copy of it.
  Kept kept_maps(int64_t size) const override { return {map_values(size), map_values(size)}; }

  std::map<std::string, std::string> advice(int size) const override {
    if (size / options_.patch_size >= 4) return {};
    return {{"patch_size", fmt::format("is {}, which leaves crops of {} pixels few patches; use {}",
                                       options_.patch_size, size, std::max(size / 8, 1))}};
  }

 private:
  // The class token, the registers, which have no position, and the patches in rows. Pixels beyond
  // the last whole patch are left out, as by a strided convolution.
  at::Tensor embed(const at::Tensor& x, int64_t rows, int64_t columns, const Pass& pass) const {
    const int64_t patch = options_.patch_size;
    const at::Tensor patches = x.permute({0, 2, 3, 1})
                                   .slice(1, 0, rows * patch)
                                   .slice(2, 0, columns * patch)
                                   .unflatten(2, {columns, patch})
                                   .unflatten(1, {rows, patch})
                                   .transpose(2, 3)
                                   .reshape({x.size(0), rows * columns, -1});
    const at::Tensor weight = patch_weight_.permute({0, 2, 3, 1}).flatten(1);
    std::vector<at::Tensor> tokens = {class_token_.add(positions_.slice(1, 0, 1))};
    if (registers_.defined()) tokens.push_back(registers_);
    for (at::Tensor& token : tokens) token = token.expand({x.size(0), -1, -1});
    tokens.push_back(at::linear(patches, weight.to(pass.type), patch_bias_.to(pass.type))
                         .add(patch_positions(rows, columns)));
    return at::cat(tokens, 1);
  }

  // Bicubic resizing is linear, so two products do it, whose gradient is deterministic on a GPU.
  at::Tensor patch_positions(int64_t rows, int64_t columns) const {
    const int64_t own = options_.grid();
    at::Tensor table = positions_.select(0, 0).slice(0, 1);
    if (rows == own && columns == own) return table;
    const at::Tensor tall = resizer(rows).mm(table.reshape({own, -1})).view({rows, own, -1});
    return resizer(columns).expand({rows, -1, -1}).bmm(tall).flatten(0, 1);
  }

  const at::Tensor& resizer(int64_t grid) const {
    at::Tensor& resize = resizers_[grid];
    if (resize.defined()) return resize;
    const int64_t own = options_.grid();
    const at::Tensor identity = at::eye(own).view({1, 1, own, own});
    const double scale = (grid + options_.position_offset) / own;
    return resize = (options_.position_antialias
                         ? at::_upsample_bicubic2d_aa(identity, {grid, own}, false, scale, 1.0)
                         : at::upsample_bicubic2d(identity, {grid, own}, false, scale, 1.0))
                        .view({grid, own})
                        .to(positions_.device(), at::kFloat, /*non_blocking=*/true);
  }

  Graph::Value describe_tokens(Graph& graph, const Graph::Value& map) const {
    const Graph::Value table = graph.tensor(positions_);
    const Graph::Value positions = graph("resize_positions", {graph.skip(table, 1, 1), map},
                                         {{"grid", options_.grid()},
                                          {"offset", options_.position_offset},
                                          {"antialias", int64_t{options_.position_antialias}}});
    Graph::Value x = graph.permute(graph.reshape(map, {0, options_.width, -1}), {0, 2, 1});
    x = graph("add", {x, positions});
    if (registers_.defined()) x = graph("prepend", {graph.tensor(registers_), x});
    return graph("prepend",
                 {graph("add", {graph.tensor(class_token_), graph.narrow(table, 1, 0, 1)}), x});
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
  return [options](const Scope& scope, int channels) {
    return std::make_unique<VisionTransformer>(scope, options, channels);
  };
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

}  // namespace

Family vit_family() {
  Family family{
      .keys = {"embed_dim", "depth", "heads", "patch_size", "registers", "layer_scale",
               "layer_norm_eps", "position_grid", "position_offset", "position_antialias"},
      .unseen_keys = {"heads", "layer_norm_eps", "position_offset", "position_antialias"},
      .input_weight = "patch_embed.proj.weight",
      .implemented = implemented_vits(),
      .find = find_vits,
      .read = read_vit,
      .recognise = recognise_vit,
      .name_for = name_vit_for};
  for (const auto& [name, width] : vit_widths) family.architectures.emplace_back(name);
  return family;
}

}  // namespace swav::model

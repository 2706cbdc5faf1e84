#include "nn/transformer.h"

#include <cmath>
#include <ranges>

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/upsample_bicubic2d.h>
#include <ATen/ops/where.h>
#include <fmt/format.h>

#include "ops/attention.h"

namespace swav::nn {

Value Patches::as_map(const Value& others) const {
  if (grid.is_traced()) return reshape_as(permute(others, {0, 2, 1}), grid);
  return others.tensor().unflatten(1, grid.tensor().sizes().slice(2)).permute({0, 3, 1, 2});
}

PatchEmbedding::PatchEmbedding(const Scope& scope, int64_t channels, int64_t width,
                               int64_t patch_size) {
  const Init init = Init::uniform(1 / std::sqrt(1.0 * channels * patch_size * patch_size));
  weight_ = scope.parameter("weight", {width, channels, patch_size, patch_size}, init);
  bias_ = scope.parameter("bias", {width}, init);
}

Patches PatchEmbedding::operator()(const Value& pixels, const Pass& pass) const {
  const int64_t patch = weight_.size(2);
  if (pixels.is_traced()) {
    const Value map =
        Value::record("conv2d", {pixels, weight_, bias_},
                      {{"stride", patch}, {"padding", 0}, {"dilation", 1}, {"groups", 1}});
    return {permute(reshape(map, {0, 0, -1}), {0, 2, 1}), map};
  }
  const at::Tensor& x = pixels.tensor();
  const int64_t rows = x.size(2) / patch;
  const int64_t columns = x.size(3) / patch;
  const at::Tensor flat = x.permute({0, 2, 3, 1})
                              .slice(1, 0, rows * patch)
                              .slice(2, 0, columns * patch)
                              .unflatten(2, {columns, patch})
                              .unflatten(1, {rows, patch})
                              .transpose(2, 3)
                              .reshape({x.size(0), rows * columns, -1});
  const at::Tensor weight = weight_.permute({0, 2, 3, 1}).flatten(1);
  ops::Filter filter(weight.unsqueeze(2).unsqueeze(3), 1);
  const at::Tensor maps = tokens_as_maps(flat);
  Value tokens = !ops::wants_gradient({flat, weight_, bias_}) && filter.has_epilogue(maps)
                     ? maps_as_tokens(filter.convolve(maps, {at::ones_like(bias_), bias_}))
                     : nn::linear(flat, weight.to(pass.type), bias_.to(pass.type));
  if (const Masking& masking = pass.masking; masking.patches.defined())
    tokens = at::where(masking.patches.unsqueeze(2), masking.token, tokens.tensor().to(at::kFloat));
  return {tokens, x.new_empty({0, 0, rows, columns})};
}

PositionTable::PositionTable(const Scope& scope, const Shape& shape)
    : table(scope.parameter("pos_embed",
                            {1, shape.has_class_token + shape.grid * shape.grid, shape.width},
                            Init::normal(0.02))),
      shape_(shape) {}

Value PositionTable::of(const Patches& patches) const {
  const Value& like = patches.grid;
  if (!like.is_traced()) return resized(like.tensor().size(2), like.tensor().size(3));
  return Value::record(
      "resize_positions", {skip(like.lift(table), 1, shape_.has_class_token), like},
      {{"grid", shape_.grid}, {"offset", shape_.offset}, {"antialias", int64_t{shape_.antialias}}});
}

// Bicubic resizing is linear, so two products do it, whose gradient is deterministic on a GPU.
at::Tensor PositionTable::resized(int64_t rows, int64_t columns) const {
  at::Tensor own = table.select(0, 0).slice(0, shape_.has_class_token);
  if (rows == shape_.grid && columns == shape_.grid) return own;
  const at::Tensor tall =
      resizer(rows).mm(own.reshape({shape_.grid, -1})).view({rows, shape_.grid, -1});
  return resizer(columns).expand({rows, -1, -1}).bmm(tall).flatten(0, 1);
}

const at::Tensor& PositionTable::resizer(int64_t side) const {
  at::Tensor& matrix = resizers_[side];
  if (matrix.defined()) return matrix;
  const at::Tensor identity = at::eye(shape_.grid).view({1, 1, shape_.grid, shape_.grid});
  const double scale = (side + shape_.offset) / shape_.grid;
  return matrix =
             (shape_.antialias
                  ? at::_upsample_bicubic2d_aa(identity, {side, shape_.grid}, false, scale, 1.0)
                  : at::upsample_bicubic2d(identity, {side, shape_.grid}, false, scale, 1.0))
                 .view({side, shape_.grid})
                 .to(table.device(), at::kFloat, /*non_blocking=*/true);
}

Value prepend(const std::vector<Value>& shared, const Value& tokens) {
  if (tokens.is_traced()) {
    Value all = tokens;
    for (const Value& each : std::views::reverse(shared))
      all = Value::record("prepend", {each, all});
    return all;
  }
  std::vector<at::Tensor> parts;
  parts.reserve(shared.size() + 1);
  for (const Value& each : shared)
    parts.push_back(each.tensor().expand({tokens.tensor().size(0), -1, -1}));
  parts.push_back(tokens.tensor());
  return at::cat(parts, 1);
}

Value first_token(const Value& tokens) { return reshape(narrow(tokens, 1, 0, 1), {0, -1}); }

Linear block_linear(const Scope& scope, int64_t inputs, int64_t outputs) {
  return {scope, inputs, outputs, Init::normal(0.02), Init::constant(0)};
}

Mlp::Mlp(const Scope& scope, int64_t width, int64_t hidden_width, Kind kind)
    : fc1(block_linear(scope / "fc1", width, (kind == Kind::swiglu ? 2 : 1) * hidden_width)),
      fc2(block_linear(scope / "fc2", hidden_width, width)),
      hidden_width_(hidden_width),
      kind_(kind) {}

Value Mlp::hidden(const Value& x, Pass& pass) const {
  if (kind_ != Kind::swiglu)
    return fc1(x, pass, {.activation = kind_ == Kind::gelu ? gelu : tanh_gelu});
  const Value y = fc1(x, pass, {});
  return silu(narrow(y, 2, 0, hidden_width_)) * skip(y, 2, hidden_width_);
}

TransformerBlock::TransformerBlock(const Scope& scope, const Shape& shape, int64_t index)
    : norm1(scope / "norm1", shape.width, shape.epsilon),
      index_(index),
      shape_(shape),
      qkv_(block_linear(scope / "attn.qkv", shape.width, 3 * shape.width)),
      proj_(block_linear(scope / "attn.proj", shape.width, shape.width)),
      norm2_(scope / "norm2", shape.width, shape.epsilon),
      mlp_(scope / "mlp", shape.width, shape.hidden, shape.mlp) {
  if (!shape.layer_scale) return;
  gamma1_ = scope.parameter("ls1.gamma", {shape.width}, Init::constant(1e-5));
  gamma2_ = scope.parameter("ls2.gamma", {shape.width}, Init::constant(1e-5));
}

Value TransformerBlock::attend(const Value& qkv, bool first_only) const {
  if (qkv.is_traced()) {
    const Value mixed = Value::record(
        "attention", {qkv},
        {{"heads", shape_.heads}, {"scale", 1 / std::sqrt(shape_.width / shape_.heads)}});
    return first_only ? narrow(mixed, 1, 0, 1) : mixed;
  }
  return ops::attention(qkv.tensor(), shape_.heads, first_only);
}

Tokens TransformerBlock::operator()(Tokens x, const TransformerBlock* next, bool first_only,
                                    Pass& pass) const {
  const Value mixed = attend(qkv_(x.normed, pass, {}), first_only);
  if (first_only) x.sum = narrow(x.sum, 1, 0, 1);
  const auto adding = [&](const at::Tensor& gamma, int64_t branch) {
    at::Tensor scales = pass.masking.branch_scales;
    if (scales.defined()) scales = scales.narrow(1, 2 * index_ + branch, 1).unsqueeze(2);
    return Linear::Epilogue{.gamma = gamma, .residual = x.sum, .scales = scales};
  };
  x = proj_.add_norm(mixed, pass, adding(gamma1_, 0), norm2_);
  const Value hidden = mlp_.hidden(x.normed, pass);
  if (!next) return {mlp_.fc2(hidden, pass, adding(gamma2_, 1))};
  return mlp_.fc2.add_norm(hidden, pass, adding(gamma2_, 1), next->norm1);
}

Transformer::Transformer(const Scope& scope, const TransformerBlock::Shape& shape, int64_t depth) {
  for (int64_t i = 0; i < depth; ++i)
    blocks_.emplace_back(scope.below(depth - i) / fmt::format("blocks.{}", i), shape, i);
}

Value Transformer::operator()(Value x, bool first_only, Pass& pass,
                              const std::function<void(const Value&)>& after_quarter) const {
  Tokens tokens{x, blocks_.front().norm1(x)};
  x = {};
  for (size_t quarter = 1, done = 0; quarter <= 4; ++quarter) {
    for (; 4 * done < quarter * blocks_.size(); ++done) {
      const TransformerBlock* next = done + 1 < blocks_.size() ? &blocks_[done + 1] : nullptr;
      tokens = blocks_[done](std::move(tokens), next, first_only && !next, pass);
    }
    after_quarter(tokens.sum);
  }
  return tokens.sum;
}

}  // namespace swav::nn

#pragma once

#include <map>

#include "nn/layers.h"

// The layers of a vision transformer, under the names that timm and DINOv2 share. Tokens are
// [images, tokens, width], and float32 between the blocks.
namespace swav::nn {

struct Patches {
  Value tokens;  // in rows
  Value grid;    // Its height and width are the numbers of rows and columns.

  // Tokens that stand for these patches, as channels-last [images, width, rows, columns].
  Value as_map(const Value& others) const;
};

// Pixels beyond the last whole patch are left out, as by a strided convolution.
class PatchEmbedding {
 public:
  PatchEmbedding(const Scope& scope, int64_t channels, int64_t width, int64_t patch_size);

  Patches operator()(const Value& pixels, const Pass& pass) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

// Learned position embeddings, which are resized bicubically to the patches of an image.
class PositionTable {
 public:
  // `offset` is added to the side that the table is resized to.
  PositionTable(const Scope& scope, int64_t grid, int64_t width, double offset, bool antialias);

  Value of_class_token(const Patches& patches) const {
    return narrow(patches.grid.lift(table), 1, 0, 1);
  }
  Value of(const Patches& patches) const;
  at::Tensor resized(int64_t rows, int64_t columns) const;  // [rows x columns, width]

  at::Tensor table;  // [1, the class token and each patch, width]

 private:
  const at::Tensor& resizer(int64_t side) const;

  int64_t grid_;
  double offset_;
  bool antialias_;
  mutable std::map<int64_t, at::Tensor> resizers_;  // [side, grid], by side
};

// Puts `shared`, each [1, tokens, width], before the tokens of every image.
Value prepend(const std::vector<Value>& shared, const Value& tokens);

// [images, width]
Value first_token(const Value& tokens);

// Self-attention and an MLP, each after a norm and with a residual.
class TransformerBlock {
 public:
  static constexpr int64_t mlp_ratio = 4;

  struct Shape {
    int64_t width;
    int64_t heads;
    bool layer_scale;
    double epsilon;  // of the norms
  };

  TransformerBlock(const Scope& scope, const Shape& shape);

  // The tokens come through norm1, and leave through the next block's, if there is one. With
  // `first_only`, only the first token is computed.
  Tokens operator()(Tokens x, const TransformerBlock* next, bool first_only, Pass& pass) const;

  LayerNorm norm1;

 private:
  Value attend(const Value& qkv, bool first_only) const;

  Shape shape_;
  Linear qkv_;
  Linear proj_;
  LayerNorm norm2_;
  Linear fc1_;
  Linear fc2_;
  at::Tensor gamma1_;
  at::Tensor gamma2_;
};

}  // namespace swav::nn

#pragma once

#include <functional>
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
  struct Shape {
    int64_t grid;
    int64_t width;
    double offset = 0;  // added to the side that the table is resized to
    bool antialias;
    bool has_class_token = true;
  };

  PositionTable(const Scope& scope, const Shape& shape);
  PositionTable(at::Tensor values, const Shape& shape) : table(std::move(values)), shape_(shape) {}

  Value of_class_token(const Patches& patches) const {
    return narrow(patches.grid.lift(table), 1, 0, 1);
  }
  Value of(const Patches& patches) const;
  at::Tensor resized(int64_t rows, int64_t columns) const;  // [rows x columns, width]

  at::Tensor table;  // [1, any class token and each patch, width]

 private:
  const at::Tensor& resizer(int64_t side) const;

  Shape shape_;
  mutable std::map<int64_t, at::Tensor> resizers_;  // [side, grid], by side
};

// Puts `shared`, each [1, tokens, width], before the tokens of every image.
Value prepend(const std::vector<Value>& shared, const Value& tokens);

// [images, width]
Value first_token(const Value& tokens);

// A linear layer that is initialised as in a transformer.
Linear block_linear(const Scope& scope, int64_t inputs, int64_t outputs);

// Its user applies `fc2`, so that whatever follows can be fused with it.
struct Mlp {
  enum class Kind { gelu, tanh_gelu, swiglu };

  Mlp(const Scope& scope, int64_t width, int64_t hidden_width, Kind kind);

  Value hidden(const Value& x, Pass& pass) const;

  Linear fc1;  // For SwiGLU, the first half of its outputs gates the second.
  Linear fc2;

 private:
  int64_t hidden_width_;
  Kind kind_;
};

// Self-attention and an MLP, each after a norm and with a residual.
class TransformerBlock {
 public:
  struct Shape {
    int64_t width;
    int64_t heads;
    int64_t hidden;
    Mlp::Kind mlp;
    bool layer_scale;
    double epsilon;  // of the norms

    // For a token: two sums, two norms, q, k, v and their mixture, and the MLP's values.
    int64_t activations() const { return 8 * width + (mlp == Mlp::Kind::swiglu ? 4 : 2) * hidden; }
  };

  TransformerBlock(const Scope& scope, const Shape& shape, int64_t index);

  // The tokens come through norm1, and leave through the next block's, if there is one. With
  // `first_only`, only the first token is computed.
  Tokens operator()(Tokens x, const TransformerBlock* next, bool first_only, Pass& pass) const;

  LayerNorm norm1;

 private:
  Value attend(const Value& qkv, bool first_only) const;

  int64_t index_;
  Shape shape_;
  Linear qkv_;
  Linear proj_;
  LayerNorm norm2_;
  Mlp mlp_;
  at::Tensor gamma1_;
  at::Tensor gamma2_;
};

// The blocks, one after another.
class Transformer {
 public:
  Transformer(const Scope& scope, const TransformerBlock::Shape& shape, int64_t depth);

  // Shows the tokens to `after_quarter` four times. With `first_only`, the last block computes the
  // first token alone.
  Value operator()(Value x, bool first_only, Pass& pass,
                   const std::function<void(const Value&)>& after_quarter) const;

 private:
  std::vector<TransformerBlock> blocks_;
};

}  // namespace swav::nn

#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include <ATen/core/Tensor.h>

#include "ops/batch_norm.h"
#include "ops/convolution.h"

namespace swav::nn {

enum class Mode {
  train,      // batch norm uses the batch's statistics, and updates its running ones
  recompute,  // it uses the batch's, and changes nothing
  evaluate,   // it uses the running ones
};

// What a transformer does not get of some crops. Each tensor may be undefined, and has a row for
// each crop, or else [images, crops] in its place.
struct Masking {
  at::Tensor patches;        // bool [crops, patches]: those that `token` replaces
  at::Tensor token;          // [1, width]
  at::Tensor branch_scales;  // float32 [crops, 2 x blocks], and 0 for a branch that is skipped

  // From [images, crops] to the crops of the images [first, end).
  Masking of_images(int64_t first, int64_t end) const {
    const auto part = [&](const at::Tensor& all) {
      return all.defined() ? all.slice(0, first, end).flatten(0, 1) : all;
    };
    return {part(patches), token, part(branch_scales)};
  }
};

// How images go through the model, for as long as the weights and the gradient mode stay the same.
class Pass {
 public:
  Pass(Mode pass_mode, at::ScalarType activations) : mode(pass_mode), type(activations) {}

  // For inference in bfloat16 that stays close to float32. A trained network magnifies the rounding
  // of its pixels and its first stage far more than that of the rest, so those keep float32.
  static Pass mixed() {
    Pass pass(Mode::evaluate, at::kBFloat16);
    pass.first_stage_ = std::make_unique<Pass>(Mode::evaluate, at::kFloat);
    return pass;
  }

  // The pass for a backbone's input and the layers up to a stride of 4, or its patch embedding.
  Pass& first_stage() { return first_stage_ ? *first_stage_ : *this; }

  // The layer with that weight, converted once however many crop sizes and micro-batches use it.
  ops::Filter& filter(const at::Tensor& weight, int64_t stride = 1, int64_t dilation = 1) {
    const at::Tensor square = weight.dim() == 2 ? weight.unsqueeze(2).unsqueeze(3) : weight;
    return filters_.try_emplace(weight.unsafeGetTensorImpl(), square, stride, dilation)
        .first->second;
  }

  // What follows that layer. make() is called once.
  template <typename Make>
  const ops::Filter::Epilogue& epilogue(const at::Tensor& weight, const Make& make) {
    ops::Filter::Epilogue& kept = epilogues_[weight.unsafeGetTensorImpl()];
    return kept.scale.defined() ? kept : kept = make();
  }

  const Mode mode;
  const at::ScalarType type;
  ops::Sharing sharing;
  Masking masking;  // of the crops that are going through

 private:
  std::unique_ptr<Pass> first_stage_;
  std::unordered_map<const c10::TensorImpl*, ops::Filter> filters_;
  std::unordered_map<const c10::TensorImpl*, ops::Filter::Epilogue> epilogues_;
};

}  // namespace swav::nn

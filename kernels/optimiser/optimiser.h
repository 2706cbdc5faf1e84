#pragma once

#include <cstdint>

#include "kernels/context.h"

namespace swav::kernels {

// One tensor that is being trained.
struct Slot {
  float* weight;
  const float* gradient;
  float* first_moment;
  float* second_moment;  // Null under SGD, as is the step count.
  int64_t* step_count;
  int64_t size;
  int64_t first_chunk;
  float lr_multiplier;
  float weight_decay;
  bool larc;
};

// A piece of work. A tensor has at least one, even if it is empty.
struct Chunk {
  static constexpr int64_t capacity = 8192;

  int32_t slot;
  int32_t index;  // Within the tensor.

  SWAV_PORTABLE static int64_t count_for(int64_t size) {
    return size == 0 ? 1 : divide_up(size, capacity);
  }
  SWAV_PORTABLE int64_t begin() const { return index * capacity; }
  SWAV_PORTABLE int size(const Slot& tensor) const {
    const int64_t left = tensor.size - begin();
    return static_cast<int>(left < capacity ? left : capacity);
  }
};

// What the second pass decides for a tensor. With d = gradient · g + decay · w, the third sets w to
// shrink · w - rate · (SGD's or Adam's direction for d).
struct Factors {
  float gradient;
  float decay;
  float shrink;
  float rate;        // With Adam's correction of the first moment.
  float correction;  // 1 / sqrt(1 - beta2^steps)
};

struct Rule {
  // No norm or learning rate above this is accepted, which keeps the product of any two finite.
  static constexpr float largest = 1e15F;
  static constexpr float larc_epsilon = 1e-8F;
  static constexpr float clip_epsilon = 1e-6F;

  bool adam;
  bool decoupled_decay;
  bool nesterov;
  bool larc_clips;
  float momentum;
  float one_minus_beta1;
  float one_minus_beta2;
  float epsilon;
  float trust;
  float max_gradient_norm;  // Infinite for no clipping.
};

struct OptimiserStep {
  const Slot* slots;
  const Chunk* chunks;
  int slot_count;
  int chunk_count;
  Rule rule;
  float lr;
  float decay_factor = 1;  // Multiplies each slot's weight decay.
  const float* loss_scale;
  const float* veto;
  uint32_t* arrivals;  // [slots], zero between steps.
  // [1 + slots, 2]: the veto and 0, then Σw² and Σ(g / loss scale)² of each slot. Summing its first
  // rows over the ranks completes the norms of sharded tensors, if their slots come first.
  float* squares;
  Factors* factors;  // [slots]
  bool* accepted;
};

struct OptimiserBody {
  void (*measure)(Context&, const OptimiserStep&);  // Writes `squares`.
  void (*decide)(Context&, const OptimiserStep&);   // Writes `accepted`, `factors` and step counts.
  void (*update)(Context&, const OptimiserStep&);   // Writes weights and moments, if accepted.
};

OptimiserBody cuda_optimiser();

}  // namespace swav::kernels

#include "kernels/cuda/reduce.cuh"
#include "kernels/optimiser/decision.h"

namespace swav::kernels {
namespace {

// Calls visit(width, offset into the tensor) over this block's chunk: in fours where the tensors
// are aligned, and one by one for the rest.
template <typename Visit>
__device__ void for_each_pack(const Slot& slot, Chunk chunk, const Visit& visit) {
  const int size = chunk.size(slot);
  const bool wide = aligned(slot.weight, slot.gradient, slot.first_moment, slot.second_moment);
  const int whole = wide ? size - size % 4 : 0;
#pragma unroll 4
  for (int i = 4 * threadIdx.x; i < whole; i += 4 * block_size) {
    visit(std::integral_constant<int, 4>{}, chunk.begin() + i);
  }
  for (int i = whole + threadIdx.x; i < size; i += block_size) {
    visit(std::integral_constant<int, 1>{}, chunk.begin() + i);
  }
}

// A block a chunk. Whichever block finishes a tensor last adds up its chunks, always in one order.
__global__ void __launch_bounds__(block_size)
    measure_chunk(const __grid_constant__ OptimiserStep step, volatile float* partials) {
  const Chunk chunk = step.chunks[blockIdx.x];
  const Slot slot = step.slots[chunk.slot];
  const float unscale = 1 / *step.loss_scale;
  float weights = 0;
  float gradients = 0;
  for_each_pack(slot, chunk, [&](auto width, int64_t at) {
    constexpr int count = decltype(width)::value;
    const Pack<count> w = load<count>(slot.weight + at);
    const Pack<count> g = load<count>(slot.gradient + at);
    for (int i = 0; i < count; ++i) {
      weights += w[i] * w[i];
      gradients += (g[i] * unscale) * (g[i] * unscale);
    }
  });
  weights = Block::reduce(weights, Add{});
  gradients = Block::reduce(gradients, Add{});

  __shared__ bool last;
  const int64_t chunks = Chunk::count_for(slot.size);
  if (threadIdx.x == 0) {
    partials[2 * blockIdx.x] = weights;
    partials[2 * blockIdx.x + 1] = gradients;
    __threadfence();
    last = atomicAdd(step.arrivals + chunk.slot, 1U) == chunks - 1;
    __threadfence();
  }
  __syncthreads();
  if (!last) return;

  for (int column = 0; column < 2; ++column) {
    float sum = 0;
    for (int64_t i = threadIdx.x; i < chunks; i += block_size) {
      sum += partials[2 * (slot.first_chunk + i) + column];
    }
    sum = Block::reduce(sum, Add{});
    if (threadIdx.x == 0) step.squares[2 * (1 + chunk.slot) + column] = sum;
  }
  if (threadIdx.x == 0) step.arrivals[chunk.slot] = 0;
  if (threadIdx.x < 2 && chunk.slot == 0)
    step.squares[threadIdx.x] = threadIdx.x == 0 ? *step.veto : 0;
}

// One block, with a thread a tensor.
__global__ void __launch_bounds__(block_size, 1)
    decide_all(const __grid_constant__ OptimiserStep step) {
  float all = 0;
  for (int i = threadIdx.x; i < step.slot_count; i += block_size) all += gradient_squares(step, i);
  all = Block::reduce(all, Add{});
  float objections = may_step(step, all) ? 0 : 1;
  for (int i = threadIdx.x; i < step.slot_count; i += block_size) {
    if (!plan_update(step, i, all)) ++objections;
  }
  const bool accepted = Block::reduce(objections, Add{}) == 0;
  if (threadIdx.x == 0) *step.accepted = accepted;
  if (!accepted || !step.rule.adam) return;
  for (int i = threadIdx.x; i < step.slot_count; i += block_size) ++*step.slots[i].step_count;
}

template <bool Adam>
__global__ void __launch_bounds__(block_size)
    update_chunk(const __grid_constant__ OptimiserStep step) {
  if (!*step.accepted) return;
  const Chunk chunk = step.chunks[blockIdx.x];
  const Slot slot = step.slots[chunk.slot];
  const Factors factors = step.factors[chunk.slot];
  const Rule& rule = step.rule;
  for_each_pack(slot, chunk, [&](auto width, int64_t at) {
    constexpr int count = decltype(width)::value;
    Pack<count> w = load<count>(slot.weight + at);
    const Pack<count> g = load<count>(slot.gradient + at);
    Pack<count> first = load<count>(slot.first_moment + at);
    Pack<count> second = Adam ? load<count>(slot.second_moment + at) : Pack<count>{};
    for (int i = 0; i < count; ++i) {
      const float d = factors.gradient * g[i] + factors.decay * w[i];
      float direction = 0;
      if (Adam) {
        first[i] += rule.one_minus_beta1 * (d - first[i]);
        second[i] += rule.one_minus_beta2 * (d * d - second[i]);
        direction = first[i] / (sqrtf(second[i]) * factors.correction + rule.epsilon);
      } else {
        first[i] = rule.momentum * first[i] + d;
        direction = rule.nesterov ? rule.momentum * first[i] + d : first[i];
      }
      w[i] = factors.shrink * w[i] - factors.rate * direction;
    }
    store(w, slot.weight + at);
    store(first, slot.first_moment + at);
    if (Adam) store(second, slot.second_moment + at);
  });
}

void measure(Context& context, const OptimiserStep& step) {
  launch(context, measure_chunk, dim3(step.chunk_count), block_size, step,
         context.scratch(2 * step.chunk_count));
}

void decide(Context& context, const OptimiserStep& step) {
  launch(context, decide_all, dim3(1), block_size, step);
}

void update(Context& context, const OptimiserStep& step) {
  launch(context, step.rule.adam ? update_chunk<true> : update_chunk<false>, dim3(step.chunk_count),
         block_size, step);
}

}  // namespace

OptimiserBody cuda_optimiser() { return {measure, decide, update}; }

}  // namespace swav::kernels

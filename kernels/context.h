#pragma once

#include <cstdint>
#include <functional>

// Marks arithmetic that the CPU and CUDA bodies share.
#ifdef __CUDACC__
#define SWAV_PORTABLE __host__ __device__ inline
#else
#define SWAV_PORTABLE inline
#endif

#define SWAV_UNROLL _Pragma("GCC unroll 16")

namespace swav::kernels {

// The element type behind a `void*` of activations. Arithmetic is always in float32.
enum class Type { float32, bfloat16, float16 };

// What a kernel borrows from its caller. Every pointer given to a kernel is dense, row-major memory
// of the device that it runs on, aligned at least to its element.
class Context {
 public:
  virtual ~Context() = default;

  // The cudaStream_t on which CUDA bodies launch. They never wait for it.
  virtual void* stream() const = 0;

  // Uninitialised memory on the device, which lasts as long as the context.
  virtual float* scratch(int64_t count) = 0;

  // Runs task(0) to task(count - 1) on the caller's threads. CPU bodies cut their work by its shape
  // alone, so their results do not depend on the number of threads.
  virtual void parallel(int64_t count, const std::function<void(int64_t)>& task) const = 0;
};

SWAV_PORTABLE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace swav::kernels

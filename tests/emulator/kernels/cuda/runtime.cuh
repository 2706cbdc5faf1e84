#pragma once

// Stands in for the header of the same name, so that the host's compiler can build the CUDA
// kernels.

#include <cmath>
#include <cstdint>

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "kernels/context.h"
#include "tests/emulator/simt.h"

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // One block runs at a time.
#define __expf expf

using dim3 = swav::test::simt::Extent;
using swav::test::simt::blockIdx;
using swav::test::simt::gridDim;
using swav::test::simt::threadIdx;

// The sanitizer checks their alignment, as a GPU would.
struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

using __nv_bfloat16 = c10::BFloat16;
using __half = c10::Half;
inline float __bfloat162float(__nv_bfloat16 value) { return value; }
inline float __half2float(__half value) { return value; }
inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
inline __half __float2half(float value) { return value; }

inline float rsqrtf(float value) { return 1 / std::sqrt(value); }

inline void __syncthreads() { swav::test::simt::wait_for_block(); }
inline float __shfl_xor_sync(unsigned /*every lane*/, float value, int distance) {
  return swav::test::simt::exchange_in_warp(value, distance);
}
inline void __threadfence() {}
inline void __stwb(uint4* to, uint4 word) { *to = word; }
inline uint32_t atomicAdd(uint32_t* address, uint32_t value) { return (*address += value) - value; }

namespace swav::kernels {

template <typename... Parameters, typename... Arguments>
void launch(const Context& /*context*/, void (*kernel)(Parameters...), dim3 blocks, int threads,
            const Arguments&... arguments) {
  test::simt::run(blocks, threads, [&] { kernel(arguments...); });
}

}  // namespace swav::kernels

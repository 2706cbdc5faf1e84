#pragma once

// The only header that includes CUDA's. The tests' emulator replaces it.

#include <stdexcept>
#include <string>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "kernels/context.h"

namespace swav::kernels {

template <typename... Parameters, typename... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), dim3 blocks, int threads,
            const Arguments&... arguments) {
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(context.stream())>>>(arguments...);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(std::string("a CUDA kernel did not launch: ") +
                             cudaGetErrorString(error));
  }
}

}  // namespace swav::kernels

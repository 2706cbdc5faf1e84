#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gpu/gpu.h"

namespace swav::gpu {

// The GPUs that a build of PyTorch has kernels for.
class Architectures {
 public:
  // From text that holds nvcc's flags, as in `arch=compute_90,code=sm_90`. With none, every GPU is
  // taken to be supported.
  explicit Architectures(std::string_view flags);

  bool supports(const Card& card) const;

  // As in "7.5 8.0 9.0 9.0+PTX".
  std::string text() const;

  // Why a GPU is not supported, with the remedy.
  std::string explain(const Card& card) const;

 private:
  struct Code {
    int compute_capability;
    bool is_ptx;  // which the driver compiles for any later GPU
  };

  std::vector<Code> codes_;
};

// How many of the first GPUs are supported. CUDA lists the fastest first, so an old GPU that only
// drives a display leaves the others usable.
int count_supported(const Cuda& cuda);

// Why that is 0, with the remedy.
std::string why_unsupported(const Cuda& cuda);

}  // namespace swav::gpu

#pragma once

#include <map>
#include <string>
#include <vector>

#include <c10/core/Device.h>

// A device that computes with the CPU's kernels but keeps CUDA's rules, so that a tensor left on
// the wrong side, or a needless wait, shows without a GPU. Operations that mix it with the CPU
// throw, and host code that follows one of its pointers crashes. Its streams run their work at
// once, so it cannot show races between them.
namespace swav::test {

// LibTorch's PrivateUse1 device. The first call installs it, and must precede any backward pass.
at::Device stand_in();

// The operations at which the host would have waited for a GPU.
struct Waits {
  std::vector<std::string> reads;            // of values or of shapes that depend on them
  std::vector<std::string> blocking_copies;  // to the device
};

// Those since the last call, from all threads.
Waits take_waits();

// Likewise the kernels that stock operations would have launched, by operation. Each counts as one,
// a convolution's backward pass as one for each gradient, and views and empty tensors as none.
std::map<std::string, int> take_launches();

// Likewise the convolutions for which cuDNN would have timed its algorithms, if their shape was
// new.
int take_autotuned_convolutions();

}  // namespace swav::test

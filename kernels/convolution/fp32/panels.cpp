#include "kernels/convolution/fp32/panels.h"

#include <hwy/aligned_allocator.h>

namespace swav::kernels::fp32 {

float* thread_scratch(int64_t count) {
  thread_local hwy::AlignedFreeUniquePtr<float[]> memory;
  thread_local int64_t capacity = 0;
  if (count > capacity) {
    memory = hwy::AllocateAligned<float>(count);
    capacity = memory ? count : 0;
    if (!memory) throw std::bad_alloc();
  }
  return memory.get();
}

}  // namespace swav::kernels::fp32

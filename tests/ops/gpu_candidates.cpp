#include "each_body.h"
#include "gpu/gpu.h"

namespace swav::test {

std::vector<Candidate> candidates() {
  if (gpu::count() == 0) return {{.missing = "GPU: " + gpu::why_none()}};
  const c10::Device device(at::kCUDA, 0);
  return {{"the references on a GPU", device}, {"CUDA", device, gpu::cuda().bodies()}};
}

}  // namespace swav::test

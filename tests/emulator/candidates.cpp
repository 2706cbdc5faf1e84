#include "tests/ops/each_body.h"

namespace swav::test {

std::vector<Candidate> candidates() {
  return {{.name = "CUDA under the emulator", .bodies = kernels::cuda_bodies()}};
}

}  // namespace swav::test

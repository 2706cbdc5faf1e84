#include <hwy/targets.h>

#include "each_body.h"

namespace swav::test {
namespace {

// Highway gives wider instruction sets lower bits.
Candidate limited_to(const std::string& name, int64_t widest) {
  const int64_t supported = hwy::SupportedTargets();
  if ((supported & widest) == 0) return {.name = name, .missing = name};
  hwy::SetSupportedTargetsForTest(supported & ~(widest - 1));
  Candidate candidate{.name = name, .bodies = kernels::cpu_bodies()};
  hwy::SetSupportedTargetsForTest(0);
  return candidate;
}

}  // namespace

std::vector<Candidate> candidates() {
  std::vector<Candidate> all{{.name = "the references"},
                             {.name = "the widest SIMD", .bodies = kernels::cpu_bodies()},
                             limited_to("the baseline", HWY_STATIC_TARGET)};
#if HWY_ARCH_X86
  all.push_back(limited_to("AVX2", HWY_AVX2));
#endif
  return all;
}

}  // namespace swav::test

#pragma once

#include "ops/backend.h"
#include "tests/emulator/simt.h"
#include "tests/placement/stand_in.h"

namespace swav::test {

// The stand-in device with the CUDA bodies, whose launches are counted and not run.
inline at::Device dry_device() {
  ops::backend(stand_in().type()).bodies = kernels::cuda_bodies();
  simt::dry_launches = 0;
  at::globalContext().setSDPUseCuDNN(false);
  return stand_in();
}

}  // namespace swav::test

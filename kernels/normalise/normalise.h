#pragma once

#include <cstdint>

#include "kernels/context.h"

namespace swav::kernels {

// output = pixels · scale + shift, for interleaved channels.
struct Normalise {
  const uint8_t* pixels;  // [count / 3, 3]
  void* output;
  Type type;
  int64_t count;
  float scale[3];
  float shift[3];
};

using NormaliseBody = void (*)(Context&, const Normalise&);

NormaliseBody cuda_normalise();

}  // namespace swav::kernels

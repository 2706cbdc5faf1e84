// A part of bodies.cpp, included once for each vector width.
#include <numbers>

#include "kernels/convolution/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE {

// x Φ(x). Abramowitz and Stegun's formula 7.1.28 gives erf to 3e-7, and needs no exponential.
HWY_INLINE Vector gelu(Vector x) {
  const Floats tag;
  const Vector size = hn::Min(hn::Abs(x), hn::Set(tag, 8));
  const Vector z = hn::Mul(size, hn::Set(tag, std::numbers::sqrt2_v<float> / 2));
  Vector sum = hn::Set(tag, 0.0000430638F);
  SWAV_UNROLL for (const float factor : {0.0002765672F, 0.0001520143F, 0.0092705272F, 0.0422820123F,
                                         0.0705230784F, 1.0F}) {
    sum = hn::MulAdd(sum, z, hn::Set(tag, factor));
  }
  SWAV_UNROLL for (int i = 0; i < 4; ++i) sum = hn::Mul(sum, sum);
  const Vector positive = hn::IfThenZeroElse(hn::Lt(x, hn::Zero(tag)), x);
  return hn::NegMulAdd(hn::Div(size, sum), hn::Set(tag, 0.5F), positive);
}

HWY_INLINE Vector activated(Vector y, Activation activation) {
  const Floats tag;
  if (activation == Activation::none) return y;
  // Comparing, unlike taking a maximum, passes NaN on.
  if (activation == Activation::relu) return hn::IfThenZeroElse(hn::Lt(y, hn::Zero(tag)), y);
  if (activation == Activation::gelu) return gelu(y);
  const Vector one = hn::Set(tag, 1);
  if (activation == Activation::hard_swish) {
    const Vector line = hn::MulAdd(y, hn::Set(tag, 1.0F / 6), hn::Set(tag, 0.5F));
    return hn::Mul(y, hn::Clamp(line, hn::Zero(tag), one));
  }
  // Both of the others are y · sigmoid(gate), since (1 + tanh(x)) / 2 = sigmoid(2x).
  Vector gate = y;
  if (activation == Activation::tanh_gelu) {
    constexpr float slope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    gate =
        hn::Mul(y, hn::MulAdd(hn::Mul(y, y), hn::Set(tag, 0.044715F * slope), hn::Set(tag, slope)));
  }
  return hn::Div(
      y, hn::Add(one, hn::Exp(tag, hn::Clamp(hn::Neg(gate), hn::Set(tag, -60), hn::Set(tag, 60)))));
}

inline void activate(float* values, int64_t count, Activation activation) {
  for (int64_t i = 0; i < count; i += lanes)
    hn::StoreU(activated(hn::LoadU(Floats(), values + i), activation), Floats(), values + i);
}

// Stores a `part` of the channels of the pixel that starts at `place` in the `output`.
template <typename T>
HWY_INLINE void finish(const Epilogue& epilogue, Vector sum, auto part, T* output, int64_t place) {
  if (epilogue.scale) {
    sum = hn::MulAdd(sum, part.load(epilogue.scale), part.load(epilogue.shift));
    if (epilogue.residual)
      sum = hn::Add(sum, part.load(static_cast<const T*>(epilogue.residual) + place));
    sum = activated(sum, epilogue.activation);
  }
  part.store(sum, output + place);
}

// An Epilogue for the map that starts at `output`.
struct Finisher {
  Epilogue epilogue;
  const float* output;

  // Where the residual is for a place in the output, or null.
  HWY_INLINE const float* residual(const float* place) const {
    const auto* first = static_cast<const float*>(epilogue.residual);
    return first ? first + (place - output) : nullptr;
  }

  // From a pixel's `sums` of some `channels` to their `place`, which may be the same memory.
  HWY_INLINE void finish(const float* sums, Span channels, float* place) const {
    const Floats tag;
    const float* added = residual(place);
    const float* scale = epilogue.scale + channels.begin;
    const float* shift = epilogue.shift + channels.begin;
    const Activation activation = epilogue.activation;
    for (int64_t i = 0; i < channels.count; i += lanes) {
      Vector y = hn::MulAdd(hn::LoadU(tag, sums + i), hn::LoadU(tag, scale + i),
                            hn::LoadU(tag, shift + i));
      if (added) y = hn::Add(y, hn::LoadU(tag, added + i));
      hn::StoreU(activated(y, activation), tag, place + i);
    }
  }
};

}  // namespace swav::kernels::fp32::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

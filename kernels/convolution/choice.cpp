#include <algorithm>
#include <array>

#include "kernels/convolution/convolution.h"
#include "kernels/convolution/fp32/bodies.h"

#ifdef __x86_64__
#include <cpuid.h>

namespace swav::kernels {
namespace {

constexpr int64_t picture_channels = 3;

// By multiplications for each pair of channels, with the transforms counted as some more.
bool suits_winograd(const Convolution& shape) {
  if (shape.kernel != 3 || shape.stride != 1) return false;
  const int64_t tiles = shape.images * divide_up(shape.height, 4) * divide_up(shape.width, 4);
  const double of_tiles = 1 + 10.0 / shape.inputs + 10.0 / shape.outputs;
  const double of_filter = 100;
  return 36 * (tiles * of_tiles + of_filter) <
         shape.images * (3 * shape.height - 2) * (3 * shape.width - 2);
}

}  // namespace

bool has_bfloat16() { return __builtin_cpu_supports("avx512bf16"); }

bool has_amx() {
  static const bool found = [] {
    std::array<unsigned, 4> registers{};
    auto& [eax, ebx, ecx, edx] = registers;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx >> 22 & 1);
  }();
  return found;
}

const Convolver* choose_convolver(const Convolution& shape, Type type, bool goes_backward) {
  const fp32::Convolvers own = fp32::convolvers();
  if (shape.is_depthwise) {
    if (shape.kernel < 3 || shape.kernel > 7 || shape.stride > 2 || type == Type::float16)
      return nullptr;
    return type == Type::float32 ? own.depthwise : own.depthwise_bf16;
  }
  const bool has_whole_inputs = shape.inputs % channel_multiple == 0;
  const bool has_whole_outputs = shape.outputs % channel_multiple == 0;
  if (type == Type::float32 && shape.kernel == 1 && shape.stride == 1 &&
      !(has_whole_inputs && has_whole_outputs) &&
      std::min(shape.inputs, shape.outputs) >= channel_multiple)
    return own.pointwise;
  if (!has_whole_outputs) return nullptr;
  if (type == Type::bfloat16)
    return has_bfloat16() && !has_amx() && has_whole_inputs ? &direct_bf16 : nullptr;
  if (type != Type::float32) return nullptr;
  if (has_whole_inputs) return suits_winograd(shape) ? own.winograd : own.direct;
  return shape.inputs == picture_channels && !goes_backward ? own.direct : nullptr;
}

}  // namespace swav::kernels

#else

bool swav::kernels::has_bfloat16() { return false; }

bool swav::kernels::has_amx() { return false; }

const swav::kernels::Convolver* swav::kernels::choose_convolver(const Convolution&, Type, bool) {
  return nullptr;
}

#endif

#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/cuda/runtime.cuh"

// Moving several elements in one instruction.

namespace swav::kernels {

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(uint8_t value) { return value; }
__device__ inline float widen(__nv_bfloat16 value) { return __bfloat162float(value); }
__device__ inline float widen(__half value) { return __half2float(value); }

__device__ inline void narrow(float value, float& to) { to = value; }
__device__ inline void narrow(float value, uint8_t& to) { to = static_cast<uint8_t>(value); }
__device__ inline void narrow(float value, __nv_bfloat16& to) { to = __float2bfloat16(value); }
__device__ inline void narrow(float value, __half& to) { to = __float2half(value); }

// What a thread holds. It stays in registers because the compiler unrolls every loop over it.
template <int Width>
struct Pack {
  float values[Width];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

// The word that moves `Width` elements. Their address must be a multiple of its size.
template <typename T, int Width>
using Word =
    std::conditional_t<Width * sizeof(T) == 16, uint4,
                       std::conditional_t<Width * sizeof(T) == 8, uint2,
                                          std::conditional_t<Width * sizeof(T) == 4, uint32_t, T>>>;

template <int Width, typename T>
__device__ Pack<Width> load(const T* from) {
  static_assert(sizeof(Word<T, Width>) == Width * sizeof(T));
  const Word<T, Width> word = *reinterpret_cast<const Word<T, Width>*>(from);
  T elements[Width];
  memcpy(static_cast<void*>(elements), &word, sizeof(word));
  Pack<Width> pack;
  for (int i = 0; i < Width; ++i) pack[i] = widen(elements[i]);
  return pack;
}

template <int Width, typename T>
__device__ void store(const Pack<Width>& pack, T* to) {
  T elements[Width];
  for (int i = 0; i < Width; ++i) narrow(pack[i], elements[i]);
  Word<T, Width> word;
  memcpy(&word, elements, sizeof(word));
  if constexpr (sizeof(word) == 16) {
    __stwb(reinterpret_cast<uint4*>(to), word);  // nvcc would split an assignment into four stores.
  } else {
    *reinterpret_cast<Word<T, Width>*>(to) = word;
  }
}

template <typename... Pointers>
__host__ __device__ bool aligned(Pointers... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...) % 16 == 0;
}

// Calls visit(width), where the width is 16 bytes of T if rows of `length` elements at these
// addresses allow it, and otherwise 1.
template <typename T, typename Visit, typename... Pointers>
void with_width(int64_t length, const Visit& visit, Pointers... pointers) {
  constexpr int widest = 16 / sizeof(T);
  if (length % widest == 0 && aligned(pointers...)) {
    visit(std::integral_constant<int, widest>{});
  } else {
    visit(std::integral_constant<int, 1>{});
  }
}

// Calls visit(T{}) with the element type.
template <typename Visit>
void with_type(Type type, const Visit& visit) {
  if (type == Type::float32) visit(float{});
  if (type == Type::bfloat16) visit(__nv_bfloat16{});
  if (type == Type::float16) visit(__half{});
}

// Calls visit(T{}, width) with both.
template <typename Visit, typename... Pointers>
void with_type_and_width(Type type, int64_t length, const Visit& visit, Pointers... pointers) {
  with_type(type, [&](auto element) {
    with_width<decltype(element)>(length, [&](auto width) { visit(element, width); }, pointers...);
  });
}

}  // namespace swav::kernels

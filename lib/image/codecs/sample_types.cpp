#include <cmath>
#include <cstring>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

template <typename T>
float plain_sample(const uint8_t* samples, int64_t index) {
  T value;
  std::memcpy(&value, samples + index * sizeof(T), sizeof(T));
  return static_cast<float>(value);
}

float half_sample(const uint8_t* samples, int64_t index) {
  const int half = static_cast<int>(plain_sample<uint16_t>(samples, index));
  const int exponent = half >> 10 & 31;
  if (exponent == 31) return NAN;
  const int digits = (half & 1023) + (exponent > 0 ? 1024 : 0);
  return std::ldexp(static_cast<float>(half >> 15 ? -digits : digits), std::max(exponent, 1) - 25);
}

template <typename T, auto Sample = plain_sample<T>>
void convert_as(SampleRun run) {
  if (run.from_step == 1 && run.to_step == 1) {
#pragma omp simd
    for (int64_t i = 0; i < run.count; ++i) run.to[i] = Sample(run.from, run.first + i);
    return;
  }
  for (int64_t i = 0; i < run.count; ++i)
    run.to[i * run.to_step] = Sample(run.from, run.first + i * run.from_step);
}

void convert_packed(const SampleRun& run, int bits) {
  for (int64_t i = 0; i < run.count; ++i) {
    const int64_t first = (run.first + i * run.from_step) * bits;
    int value = 0;
    for (int64_t bit = first; bit < first + bits; ++bit)
      value = value << 1 | (run.from[bit / 8] >> (7 - bit % 8) & 1);
    run.to[i * run.to_step] = static_cast<float>(value);
  }
}

}  // namespace

std::string SampleType::name() const {
  constexpr std::array kinds = {"uint", "int", "float"};
  return fmt::format("{}{}", kinds.at(static_cast<size_t>(kind)),
                     std::max(std::bit_ceil<unsigned>(bits), 8U));
}

void SampleType::convert(const SampleRun& run) const {
  // By kind, and for 8, 16, 32 and 64 bits.
  static constexpr void (*converters[3][4])(SampleRun) = {
      {convert_as<uint8_t>, convert_as<uint16_t>, convert_as<uint32_t>, convert_as<uint64_t>},
      {convert_as<int8_t>, convert_as<int16_t>, convert_as<int32_t>, convert_as<int64_t>},
      {nullptr, convert_as<uint16_t, half_sample>, convert_as<float>, convert_as<double>}};
  for (int width = 0; const auto converter : converters[static_cast<int>(kind)]) {
    if (bits != 8 << width++ || !converter) continue;
    converter(run);
    return;
  }
  if (kind != SampleKind::unsigned_integer || bits >= 16)
    throw BrokenImage("{}-bit samples of this kind cannot be read; save them as {}", bits, name());
  convert_packed(run, bits);
}

}  // namespace swav::image

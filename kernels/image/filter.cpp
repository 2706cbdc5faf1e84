#include "kernels/image/filter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image/filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<uint8_t> d8;
constexpr hn::ScalableTag<uint16_t> d16;
constexpr hn::ScalableTag<uint32_t> d32;
constexpr hn::ScalableTag<int16_t> di16;
constexpr hn::ScalableTag<int32_t> di32;
using Bytes = hn::Vec<decltype(d8)>;
using Sums = hn::Vec<decltype(di32)>;

// Each 32-bit lane of `pairs` holds two bytes of one row, then the same two of another.
HWY_INLINE void accumulate(hn::Vec<decltype(d16)> pairs, hn::Vec<decltype(di16)> weights,
                           Sums& first, Sums& second) {
  const auto low = BitCast(di16, And(pairs, Set(d16, 0xff)));
  const auto high = BitCast(di16, hn::ShiftRight<8>(pairs));
  first = Add(first, WidenMulPairwiseAdd(di32, low, weights));
  second = Add(second, WidenMulPairwiseAdd(di32, high, weights));
}

// One vector of an output row. Sum k has byte k of each 32-bit lane, so nothing crosses lanes.
template <typename Load>
HWY_INLINE Bytes weighted_mean(std::span<const Filter::Taps> taps, const uint8_t* in,
                               int64_t stride, Load load) {
  Sums sum0 = Set(di32, 1 << (Filter::weight_bits - 1));
  Sums sum1 = sum0;
  Sums sum2 = sum0;
  Sums sum3 = sum0;
  for (const Filter::Taps& tap : taps) {
    const auto a = BitCast(d32, load(in + tap.a * stride));
    const auto b = BitCast(d32, load(in + tap.b * stride));
    const auto weights = BitCast(di16, Set(d32, tap.weights));
    accumulate(OddEven(BitCast(d16, hn::ShiftLeft<16>(b)), BitCast(d16, a)), weights, sum0, sum1);
    accumulate(OddEven(BitCast(d16, b), BitCast(d16, hn::ShiftRight<16>(a))), weights, sum2, sum3);
  }
  constexpr int bits = Filter::weight_bits;
  const auto even = OddEven(BitCast(d16, hn::ShiftLeft<16 - bits>(sum2)),
                            BitCast(d16, hn::ShiftRight<bits>(sum0)));
  const auto odd = OddEven(BitCast(d16, hn::ShiftLeft<16 - bits>(sum3)),
                           BitCast(d16, hn::ShiftRight<bits>(sum1)));
  return BitCast(d8, Or(even, hn::ShiftLeft<8>(odd)));
}

void filter_rows(const Filter& filter, const uint8_t* in, int64_t in_stride, uint8_t* out,
                 int64_t out_stride, int64_t width) {
  const auto lanes = static_cast<int64_t>(Lanes(d8));
  const auto load = [](const uint8_t* from) HWY_ATTR { return LoadU(d8, from); };
  const auto load_part = [width](const uint8_t* from) HWY_ATTR { return LoadN(d8, from, width); };
  for (int row = 0; row < filter.outputs(); ++row, out += out_stride) {
    const auto taps = filter.taps(row);
    if (width < lanes) {
      StoreN(weighted_mean(taps, in, in_stride, load_part), d8, out, width);
      continue;
    }
    for (int64_t next = 0; next < width; next += lanes) {
      const int64_t x = std::min(next, width - lanes);  // The last vector overlaps the one before.
      StoreU(weighted_mean(taps, in + x, in_stride, load), d8, out + x);
    }
  }
}

constexpr int tile = 16;

// Four perfect shuffles of a tile's rows transpose it.
HWY_INLINE void transpose_tile(const uint8_t* in, int64_t in_stride, uint8_t* out,
                               int64_t out_stride) {
  const hn::Full128<uint8_t> d;
  hn::Vec<decltype(d)> rows[2][tile];
  HWY_UNROLL(16)
  for (int i = 0; i < tile; ++i) rows[0][i] = LoadU(d, in + i * in_stride);
  HWY_UNROLL(4)
  for (int round = 0; round < 4; ++round) {
    const auto& from = rows[round % 2];
    auto& to = rows[1 - round % 2];
    HWY_UNROLL(8)
    for (int i = 0; i < tile / 2; ++i) {
      to[2 * i] = InterleaveLower(d, from[i], from[i + tile / 2]);
      to[2 * i + 1] = InterleaveUpper(d, from[i], from[i + tile / 2]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < tile; ++i) StoreU(rows[0][i], d, out + i * out_stride);
}

void transpose(const uint8_t* in, int64_t in_stride, uint8_t* out, int64_t out_stride, int64_t rows,
               int64_t width) {
  if (rows < tile || width < tile) {
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < width; ++x) out[x * out_stride + y] = in[y * in_stride + x];
    }
    return;
  }
  for (int64_t next_x = 0; next_x < width; next_x += tile) {
    const int64_t x = std::min(next_x, width - tile);
    for (int64_t next_y = 0; next_y < rows; next_y += tile) {
      const int64_t y = std::min(next_y, rows - tile);
      transpose_tile(in + y * in_stride + x, in_stride, out + x * out_stride + y, out_stride);
    }
  }
}

}  // namespace
}  // namespace swav::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace swav::kernels {
namespace {

// A box of 2 * radius + 1 taps of weight 1, with a tap of weight `edge` on either side.
struct Box {
  int radius;
  double edge;
};

// The box that, applied three times, has the variance sigma^2 (Gwosdek et al. 2011).
Box box_for(double sigma) {
  const double v = sigma * sigma / 3;
  const int l = static_cast<int>((std::sqrt(12 * v + 1) - 1) / 2);
  return {l, (2 * l + 1) * (l * (l + 1) - 3 * v) / (6 * (v - (l + 1) * (l + 1)))};
}

// Shares out each weight over its box. What falls outside goes to the nearest end.
void spread(const Box& box, const std::vector<double>& weights, std::vector<double>& out) {
  const int last = static_cast<int>(weights.size()) - 1;
  out.assign(weights.size(), 0);
  for (int i = 0; i <= last; ++i) {
    if (weights[i] == 0) continue;
    for (int step = -box.radius - 1; step <= box.radius + 1; ++step) {
      out[std::clamp(i + step, 0, last)] +=
          weights[i] * (std::abs(step) > box.radius ? box.edge : 1);
    }
  }
}

}  // namespace

void Filter::clear(int first_input, int end_input) {
  first_input_ = first_input;
  end_input_ = end_input;
  taps_.clear();
  starts_.resize(1);
}

void Filter::add_output(int first, std::span<const double> weights) {
  // Rounding the running sum makes the weights add up to exactly one, so flat areas stay flat.
  const double scale = (1 << weight_bits) / std::accumulate(weights.begin(), weights.end(), 0.0);
  double sum = 0.5;
  uint32_t given = 0;
  bool is_half_full = false;
  int32_t row = first - first_input_;
  for (const double weight : weights) {
    sum += weight * scale;
    if (const uint32_t share = static_cast<uint32_t>(sum) - given; share > 0) {
      given += share;
      if (is_half_full) {
        taps_.back().b = row;
        taps_.back().weights |= share << 16;
      } else {
        taps_.push_back({row, row, share});
      }
      is_half_full = !is_half_full;
    }
    ++row;
  }
  starts_.push_back(static_cast<int32_t>(taps_.size()));
}

void Filter::set_resize(const Resampling& axis) {
  const double scale = static_cast<double>(axis.length) / axis.resized;
  const double reach = std::max(scale, 1.0);
  const auto center = [&](int output) { return (axis.offset + output + 0.5) * scale; };
  // Pillow's bounds, which leave out only inputs of weight 0.
  const auto bound = [&](double place) {
    return std::clamp(static_cast<int>(place), 0, axis.length);
  };
  const auto first = [&](int output) { return bound(center(output) - reach + 0.5); };
  const auto end = [&](int output) { return bound(center(output) + reach + 0.5); };
  clear(first(0), end(axis.count - 1));
  weights_.resize(static_cast<size_t>(2 * reach) + 2);
  for (int n = 0; n < axis.count; ++n) {
    const int output = axis.reversed ? axis.count - 1 - n : n;
    const int start = first(output);
    const int count = end(output) - start;
    for (int i = 0; i < count; ++i) {
      weights_[i] = std::max(0.0, reach - std::abs(start + i + 0.5 - center(output)));
    }
    add_output(start, std::span(weights_).first(count));
  }
}

void Filter::set_blur(int length, double sigma) {
  const Box box = box_for(sigma);
  const int reach = 3 * (box.radius + 1);
  clear(0, length);
  for (int output = 0; output < length; ++output) {
    const int start = std::max(0, output - reach);
    const bool repeats_previous = output > reach && output + reach < length;
    if (!repeats_previous) {
      weights_.assign(std::min(length, output + reach + 1) - start, 0);
      weights_[output - start] = 1;
      for (int pass = 0; pass < 3; ++pass) {
        spread(box, weights_, spread_);
        weights_.swap(spread_);
      }
    }
    add_output(start, weights_);
  }
}

HWY_EXPORT(filter_rows);
HWY_EXPORT(transpose);

void filter_rows(const Filter& filter, const uint8_t* in, int64_t in_stride, uint8_t* out,
                 int64_t out_stride, int64_t width) {
  HWY_DYNAMIC_DISPATCH(filter_rows)(filter, in, in_stride, out, out_stride, width);
}

void transpose(const uint8_t* in, int64_t in_stride, uint8_t* out, int64_t out_stride, int64_t rows,
               int64_t width) {
  HWY_DYNAMIC_DISPATCH(transpose)(in, in_stride, out, out_stride, rows, width);
}

}  // namespace swav::kernels
#endif

#include <array>
#include <numeric>

#include "kernels/convolution/bf16/filter_gradient.h"
#include "kernels/convolution/bf16/tile.h"
#include "kernels/convolution/fp32/bodies.h"
#include "kernels/convolution/product.h"

namespace swav::kernels::bf16 {
namespace {

// At most. Their input stays in the L2 cache while the filter streams past.
constexpr int64_t pixels_per_task = 384;

// The channels written that one tile covers. A packed filter is [panels, taps, depth / 2, panel].
int64_t panel_of(int64_t channels) { return std::gcd(channels, 4 * lanes); }

// For 16 channels from `channel`, which go to `place` in the output.
[[gnu::always_inline]] SWAV_BF16 inline __m512 finish(__m512 sum, const Epilogue& epilogue,
                                                      int64_t channel, int64_t place) {
  sum = sum * _mm512_loadu_ps(epilogue.scale + channel) + _mm512_loadu_ps(epilogue.shift + channel);
  if (const auto* residual = static_cast<const Half*>(epilogue.residual))
    sum += to_floats(_mm256_loadu_epi16(residual + place));
  if (epilogue.activation != Activation::relu) return sum;
  return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(sum, _mm512_setzero_ps(), _CMP_NLT_UQ), sum);
}

// The panel from channel `begin`, for the `share`th of `shares` parts of a region's pixels, counted
// over all images.
template <int Rows, int Vectors>
SWAV_BF16 void multiply(const Product& product, const Region& region, int64_t share, int64_t shares,
                        const Pair* panel, const Half* from, Half* output, int64_t begin,
                        const Epilogue epilogue, std::span<Prefetcher> queue) {
  Half* to = output + begin;
  // Activations other than ReLU need the registers that hold the tile.
  const auto activate =
      epilogue.activation > Activation::relu ? fp32::convolvers().activate : nullptr;
  std::array<const Half*, Rows> reads;
  std::array<Half*, Rows> writes;
  for (PixelRows<Rows> rows(product, region, share, shares); rows.next(from, to, reads, writes);) {
    Prefetcher& due = first_due(queue);
    Prefetcher ahead = due;  // A copy stays in registers.
    Tile<Rows, Vectors> tile;
    tile.for_each([](__m512& sum, int, int64_t) SWAV_BF16 { sum = _mm512_setzero_ps(); });
    for (const Stretch& stretch : region.stretches) {
      const Pair* filter = panel + stretch.filter / 2 * Vectors * lanes;
      int64_t at = stretch.offset;
      inner_loop(stretch.length / 2, ahead, [&](int64_t) __attribute__((always_inline)) SWAV_BF16 {
        tile.add([&](int row) { return reads[row] + at; }, filter);
        at += 2;
        filter += Vectors * lanes;
      });
    }
    due = ahead;
    alignas(64) float values[Rows][Vectors * lanes];
    tile.for_each([&](__m512& sum, int row, int64_t column) SWAV_BF16 {
      Half* place = writes[row] + column;
      if (epilogue.scale) sum = finish(sum, epilogue, begin + column, place - output);
      if (activate) {
        _mm512_store_ps(values[row] + column, sum);
      } else {
        _mm256_storeu_epi16(place, to_halves(sum));
      }
    });
    if (!activate) continue;
    activate(values[0], Rows * Vectors * lanes, epilogue.activation);
    tile.for_each([&](__m512&, int row, int64_t column) SWAV_BF16 {
      _mm256_storeu_epi16(writes[row] + column, to_halves(_mm512_load_ps(values[row] + column)));
    });
  }
}

// Forward, neighbouring inputs form the pairs and the outputs lie across a panel.
SWAV_BF16 void pack_forward(const Convolution& shape, int64_t first_output, const float* weight,
                            Pair* packed) {
  const int64_t panel = panel_of(shape.outputs);
  const int64_t length = shape.taps() * shape.inputs;
  Pair* columns = packed + first_output / panel * panel * length / 2 + first_output % panel;
  for (int64_t at = 0; at < length; at += lanes) {
    for (int64_t output = 0; output < lanes; ++output) {
      std::array<Pair, lanes / 2> pairs;
      _mm256_storeu_epi32(
          pairs.data(), to_halves(_mm512_loadu_ps(weight + (first_output + output) * length + at)));
      for (int64_t i = 0; i < lanes / 2; ++i) columns[(at / 2 + i) * panel + output] = pairs[i];
    }
  }
}

// Backward, it is the other way round.
SWAV_BF16 void pack_backward(const Convolution& shape, int64_t first_output, const float* weight,
                             Pair* packed) {
  const int64_t panel = panel_of(shape.inputs);
  const int64_t length = shape.taps() * shape.inputs;
  for (int64_t output = first_output; output < first_output + lanes; output += 2) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      for (int64_t start = 0, block = tap; start < shape.inputs;
           start += panel, block += shape.taps()) {
        const float* even = weight + output * length + tap * shape.inputs + start;
        Pair* row = packed + (block * shape.outputs + output) / 2 * panel;
        for (int64_t i = 0; i < panel; i += lanes) {
          interleave(to_halves(_mm512_loadu_ps(even + i)),
                     to_halves(_mm512_loadu_ps(even + length + i)), row + i);
        }
      }
    }
  }
}

void pack_filter(Context& context, const Convolution& shape, Direction direction,
                 const float* weight, void* packed) {
  const auto pack = direction == Direction::forward ? pack_forward : pack_backward;
  context.parallel(shape.outputs / lanes, [&](int64_t task) {
    pack(shape, task * lanes, weight, static_cast<Pair*>(packed));
  });
}

void convolve(Context& context, const Convolution& shape, Direction direction, const void* packed,
              const void* from, void* to, const Epilogue& epilogue) {
  const auto* input = static_cast<const Half*>(from);
  auto* output = static_cast<Half*>(to);
  const Product product(shape, direction);
  const int64_t panel = panel_of(product.channels);
  const int64_t panels = product.channels / panel;
  const auto multiply_panel =
      std::array{multiply<8, 1>, multiply<8, 2>, multiply<6, 4>}.at(panel / 32);
  const int64_t shares = product.shares_of(pixels_per_task);
  context.parallel(shares * panels, [&](int64_t task) {
    const int64_t first = task % panels * panel;
    std::array next = task_sources(product, shape.taps(), (task + 1) / panels, shares,
                                   {(task + 1) % panels * panel, panel},
                                   static_cast<const Half*>(packed), input, output);
    for (const Region& region : product.regions) {
      multiply_panel(product, region, task / panels, shares,
                     static_cast<const Pair*>(packed) + first * shape.taps() * product.depth / 2,
                     input, output, first, epilogue, next);
    }
  });
}

int64_t packed_bytes(const Convolution& shape) { return shape.weights() * 2; }

}  // namespace
}  // namespace swav::kernels::bf16

const swav::kernels::Convolver swav::kernels::direct_bf16 = {bf16::packed_bytes, bf16::pack_filter,
                                                             bf16::convolve, bf16::gradient_parts,
                                                             bf16::filter_gradient};

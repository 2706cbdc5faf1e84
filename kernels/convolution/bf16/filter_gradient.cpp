// A matrix product that sums over pixels. The same pixel of two images forms the pair that the
// instruction needs, so channels stay across the lanes and nothing is transposed.

#include "kernels/convolution/bf16/filter_gradient.h"

#include <algorithm>
#include <array>

#include "kernels/convolution/bf16/tile.h"
#include "kernels/convolution/blocks.h"

namespace swav::kernels::bf16 {
namespace {

constexpr int64_t chunk = 128;  // pixel pairs: one panel of their inputs stays in the L1 cache
constexpr int64_t largest_block = 256;  // channels of either kind in a task
constexpr int64_t pixels_per_part = 2048;

struct Task {
  const Convolution& shape;
  const Half* input;
  const Half* output_gradient;
  float* gradient;
  Span pairs;  // of output pixels, counted over [images / 2, height, width]
  Span inputs;
  Span outputs;
};

// Interleaves `count` channels of one pixel with those of the next image, or with zeros after the
// last. Each `Panel` of them goes `pitch` pairs after the one before.
template <int64_t Panel>
SWAV_BF16 void pack_pixel(const Half* pixel, int64_t next_image, int64_t count, Pair* pairs,
                          int64_t pitch) {
  const __mmask16 has_next = next_image > 0 ? 0xffff : 0;
  for (int64_t start = 0; start < count; start += Panel, pairs += pitch) {
    SWAV_UNROLL for (int64_t i = 0; i < Panel; i += lanes) {
      const Half* values = pixel + start + i;
      interleave(_mm256_loadu_epi16(values),
                 _mm256_maskz_loadu_epi16(has_next, values + next_image), pairs + i);
    }
  }
}

template <int Rows, int Vectors>
class Accumulator {
 public:
  explicit Accumulator(const Task& task) : task_(task), shape_(task.shape) {}

  SWAV_BF16 void run() {
    for (int64_t row = 0; row < task_.outputs.count * shape_.taps(); ++row) {
      std::fill_n(task_.gradient + (task_.outputs.begin * shape_.taps() + row) * shape_.inputs +
                      task_.inputs.begin,
                  task_.inputs.count, 0.0F);
    }
    for (int64_t done = 0; done < task_.pairs.count; done += chunk) {
      const int64_t count = std::min(chunk, task_.pairs.count - done);
      pack_outputs(task_.pairs.begin + done, count);
      std::array next = sources_of(task_.pairs.begin + done + count);
      for (int64_t tap = 0; tap < shape_.taps(); ++tap)
        add_products(tap, pack_inputs(tap, count), next);
    }
  }

 private:
  static constexpr int64_t panel = Vectors * lanes;
  // The odd line keeps successive panels out of each other's cache sets.
  static constexpr int64_t input_pitch = chunk * panel + lanes;
  static constexpr int64_t output_pitch = chunk * lanes + lanes;

  struct Place {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  int64_t next_image(int64_t image, int64_t size) const {
    return image + 1 < shape_.images ? size : 0;
  }

  // Most of what the chunk that starts at the pair `first` will pack, if the task has one.
  std::array<Prefetcher, 4> sources_of(int64_t first) const {
    const int64_t count = std::min(chunk, task_.pairs.begin + task_.pairs.count - first);
    const int64_t area = shape_.output_pixels() / shape_.images;
    const auto from = [&](int64_t pixel) {
      return block_sources(shape_, {task_.pairs, task_.inputs, task_.outputs}, {pixel, count},
                           task_.input, task_.output_gradient);
    };
    const int64_t pixel = first + first / area * area;
    const std::array even = from(pixel);
    const std::array odd = from(pixel + std::max(area, count));  // Small maps lie in one run.
    return {even[0], odd[0], even[1], odd[1]};
  }

  SWAV_BF16 void pack_outputs(int64_t first, int64_t count) {
    const int64_t height = shape_.output_size(shape_.height);
    const int64_t width = shape_.output_size(shape_.width);
    Place place{first / (height * width) * 2, first / width % height, first % width};
    for (int64_t i = 0; i < count; ++i) {
      places_[i] = place;
      const int64_t pixel = (place.image * height + place.y) * width + place.x;
      pack_pixel<lanes>(task_.output_gradient + pixel * shape_.outputs + task_.outputs.begin,
                        next_image(place.image, height * width * shape_.outputs),
                        task_.outputs.count, &outputs_[i * lanes], output_pitch);
      if (++place.x == width) place = {place.image, place.y + 1, 0};
      if (place.y == height) place = {place.image + 2, 0, 0};
    }
  }

  // Packs the pixels that `tap` reads inside the image, and returns how many those are.
  SWAV_BF16 int64_t pack_inputs(int64_t tap, int64_t count) {
    const int64_t tap_y = tap / shape_.kernel;
    const int64_t tap_x = tap % shape_.kernel;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Place& place = places_[i];
      const int64_t y = shape_.source(place.y, tap_y);
      const int64_t x = shape_.source(place.x, tap_x);
      if (y < 0 || y >= shape_.height || x < 0 || x >= shape_.width) continue;
      const int64_t pixel = (place.image * shape_.height + y) * shape_.width + x;
      pack_pixel<panel>(task_.input + pixel * shape_.inputs + task_.inputs.begin,
                        next_image(place.image, shape_.height * shape_.width * shape_.inputs),
                        task_.inputs.count, &inputs_[kept * panel], input_pitch);
      partners_[kept++] = i * lanes;
    }
    return kept;
  }

  SWAV_BF16 void add_products(int64_t tap, int64_t count, std::span<Prefetcher> queue) {
    const int64_t pitch = shape_.taps() * shape_.inputs;
    for (int64_t input = 0; input < task_.inputs.count && count > 0; input += panel) {
      const Pair* right = &inputs_[input / panel * input_pitch];
      for (int64_t output = 0; output < task_.outputs.count; output += Rows) {
        const Pair* left = &outputs_[output / lanes * output_pitch + output % lanes];
        float* corner = task_.gradient + (task_.outputs.begin + output) * pitch +
                        tap * shape_.inputs + task_.inputs.begin + input;
        Tile<Rows, Vectors> tile;
        tile.for_each([&](__m512& sum, int row, int64_t column) SWAV_BF16 {
          sum = _mm512_setzero_ps();
          __builtin_prefetch(corner + row * pitch + column, 1);
        });
        Prefetcher& due = first_due(queue);
        Prefetcher ahead = due;  // A copy stays in registers.
        inner_loop(count, ahead, [&](int64_t i) __attribute__((always_inline)) SWAV_BF16 {
          const Pair* column = left + partners_[i];
          tile.add([&](int row) { return column + row; }, right + i * panel);
        });
        due = ahead;
        tile.for_each([&](__m512& sum, int row, int64_t column) SWAV_BF16 {
          float* total = corner + row * pitch + column;
          _mm512_storeu_ps(total, sum + _mm512_loadu_ps(total));
        });
      }
    }
  }

  alignas(64) std::array<Pair, largest_block / panel *
                                   input_pitch> inputs_;  // [panels, pixel pairs, panel]
  alignas(64) std::array<Pair, largest_block / lanes * output_pitch> outputs_;  // the same, of 16
  std::array<Place, chunk> places_;
  std::array<int64_t, chunk> partners_;  // where each packed input's output is
  const Task& task_;
  const Convolution& shape_;
};

int64_t pixel_pairs(const Convolution& shape) {
  return divide_up(shape.images, 2) * shape.output_size(shape.height) *
         shape.output_size(shape.width);
}

}  // namespace

int64_t gradient_parts(const Convolution& shape) {
  return count_parts(shape, 2 * pixel_pairs(shape) / pixels_per_part);
}

void filter_gradient(Context& context, const Convolution& shape, const void* input,
                     const void* output_gradient, float* parts) {
  // A task's share of the gradient stays in the L2 cache.
  const int64_t side = shape.kernel == 1 ? largest_block : largest_block / 2;
  for_each_block(context, shape, side, pixel_pairs(shape), gradient_parts(shape),
                 [&](int64_t part, const Block& block) {
                   const Task task{.shape = shape,
                                   .input = static_cast<const Half*>(input),
                                   .output_gradient = static_cast<const Half*>(output_gradient),
                                   .gradient = parts + part * shape.weights(),
                                   .pairs = block.rows,
                                   .inputs = block.inputs,
                                   .outputs = block.outputs};
                   if (shape.inputs % (4 * lanes) == 0) {
                     Accumulator<4, 4>(task).run();
                   } else if (shape.inputs % (2 * lanes) == 0) {
                     Accumulator<8, 2>(task).run();
                   } else {
                     Accumulator<16, 1>(task).run();
                   }
                 });
}

}  // namespace swav::kernels::bf16

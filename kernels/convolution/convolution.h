#pragma once

#include <cstdint>

#include "kernels/context.h"

// Convolution with float32 sums, for x86 processors on which it beats oneDNN. It multiplies nothing
// by padding and transposes nothing, which is where oneDNN loses time on small maps and in the
// weights' gradient. Activations are [images, height, width, channels].
namespace swav::kernels {

constexpr int64_t channel_multiple = 16;  // Most kernels take no others.

struct Span {
  int64_t begin;
  int64_t count;
};

// Square, and padded by kernel / 2.
struct Convolution {
  int64_t images;
  int64_t height;  // of the input
  int64_t width;
  int64_t inputs;  // channels
  int64_t outputs;
  int64_t kernel;
  int64_t stride;
  bool is_depthwise = false;  // Each output then reads one input, its own.

  int64_t output_size(int64_t size) const { return (size - 1) / stride + 1; }
  int64_t output_pixels() const { return images * output_size(height) * output_size(width); }
  int64_t taps() const { return kernel * kernel; }
  int64_t inputs_read() const { return is_depthwise ? 1 : inputs; }
  int64_t weights() const { return outputs * taps() * inputs_read(); }

  // The input coordinate that `tap` reads for an output coordinate. It may lie in the padding.
  int64_t source(int64_t output, int64_t tap) const { return output * stride + tap - kernel / 2; }
};

enum class Direction { forward, backward };

enum class Activation { none, relu, gelu, tanh_gelu, hard_swish, silu };

// What happens to each sum before it is stored: activation(sum · scale + shift + residual).
struct Epilogue {
  const float* scale = nullptr;  // [channels]. If it is null, so is the shift, and nothing happens.
  const float* shift = nullptr;
  const void* residual = nullptr;  // Null, or like the output but apart from it.
  Activation activation = Activation::none;
};

// One way to convolve activations of one type.
struct Convolver {
  int64_t (*packed_bytes)(const Convolution& shape);

  // From float32 [outputs, kernel, kernel, inputs_read()], for one direction and any size of image.
  void (*pack_filter)(Context& context, const Convolution& shape, Direction direction,
                      const float* weight, void* packed);

  // Forward, from the input to the output. Backward, from the output's gradient to the input's.
  void (*convolve)(Context& context, const Convolution& shape, Direction direction,
                   const void* packed, const void* from, void* to, const Epilogue& epilogue);

  // How many partial sums filter_gradient() makes.
  int64_t (*gradient_parts)(const Convolution& shape);

  // Fills `parts`, float32 [gradient_parts(), outputs, kernel, kernel, inputs_read()].
  void (*filter_gradient)(Context& context, const Convolution& shape, const void* input,
                          const void* output_gradient, float* parts);
};

extern const Convolver direct_bf16;  // for AVX-512 BF16

bool has_bfloat16();  // Whether this processor has AVX-512 BF16.

// Whether it has AMX, with which LibTorch multiplies bfloat16 faster than these kernels.
bool has_amx();

// The fastest for this processor, or null where that is oneDNN. Without `goes_backward`, the
// input's gradient is never asked for.
const Convolver* choose_convolver(const Convolution& shape, Type type, bool goes_backward);

}  // namespace swav::kernels

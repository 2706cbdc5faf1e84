#pragma once

#include <cstdint>
#include <span>
#include <vector>

// A separable filter is these two operations twice: whole rows suit SIMD at any scale, and a
// transposition makes rows of the columns. Strides and widths count bytes. Input and output must
// not overlap. The arithmetic is in integers, so every instruction set gives the same bytes.
namespace swav::kernels {

// One axis of a resize: `length` inputs become `resized` outputs, of which [offset, offset + count)
// are wanted, last first if `reversed`.
struct Resampling {
  int length = 0;
  int64_t resized = 0;
  int64_t offset = 0;
  int count = static_cast<int>(resized);
  bool reversed = false;
};

// Makes each output row a weighted mean of a few input rows. Setting one again reuses its memory.
class Filter {
 public:
  static constexpr int weight_bits = 14;

  // Two input rows, counted from first_input(). The weight of `a` is in the low 16 bits.
  struct Taps {
    int32_t a;
    int32_t b;
    uint32_t weights;
  };

  // Pillow's bilinear filter, which widens as it shrinks and so never aliases.
  void set_resize(const Resampling& axis);

  // Pillow's Gaussian blur, three box filters with repeated borders, composed into one.
  void set_blur(int length, double sigma);

  int first_input() const { return first_input_; }
  int inputs() const { return end_input_ - first_input_; }
  int outputs() const { return static_cast<int>(starts_.size()) - 1; }
  std::span<const Taps> taps(int output) const {
    return {taps_.data() + starts_[output], taps_.data() + starts_[output + 1]};
  }

 private:
  void clear(int first_input, int end_input);
  void add_output(int first, std::span<const double> weights);

  int first_input_ = 0;
  int end_input_ = 0;
  std::vector<Taps> taps_;
  std::vector<int32_t> starts_ = {0};
  std::vector<double> weights_;
  std::vector<double> spread_;
};

// `in` is [filter.inputs(), width], starting at filter.first_input(); `out` is [outputs(), width].
void filter_rows(const Filter& filter, const uint8_t* in, int64_t in_stride, uint8_t* out,
                 int64_t out_stride, int64_t width);

// `in` is [rows, width]; `out` is [width, rows].
void transpose(const uint8_t* in, int64_t in_stride, uint8_t* out, int64_t out_stride, int64_t rows,
               int64_t width);

}  // namespace swav::kernels

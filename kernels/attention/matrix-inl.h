// Small matrices and their products, for one thread. A part of cpu/bodies.cpp, included once for
// each instruction set.
#include <algorithm>

#include <hwy/aligned_allocator.h>

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::attention {

// A tile of sums fills three quarters of the registers.
constexpr int tile_rows = 6;
constexpr int tile_vectors = HWY_MAX_BYTES == 64 ? 4 : 2;
constexpr int64_t vector_width = hn::MaxLanes(Floats());

// Whether one instruction does add_pairs(), which is then twice as fast as float32.
constexpr bool has_pairs = HWY_TARGET == HWY_AVX3_ZEN4;

// Adds to each lane the products of the two bfloat16 values that it holds in `a` and in `b`.
HWY_INLINE Vector add_pairs(Vector a, Vector b, Vector sums) {
  const hn::Repartition<hwy::bfloat16_t, Floats> halves;
  Vector others = splat(0);
  sums = hn::ReorderWidenMulAccumulate(Floats(), hn::BitCast(halves, a), hn::BitCast(halves, b),
                                       sums, others);
  return hn::RearrangeToOddPlusEven(sums, others);
}

// A view of a matrix.
struct Strided {
  const float* first;
  int64_t row_step;
  int64_t column_step;

  Strided transposed() const { return {first, column_step, row_step}; }
};

// It starts as zeros, and is padded to whole tiles of rows and whole vectors of columns.
class Matrix {
 public:
  // An odd number of cache lines keeps its rows out of each other's cache sets.
  Matrix(int64_t rows, int64_t columns)
      : columns_(columns),
        pitch_((divide_up(columns, 16) | 1) * 16),
        values_(hwy::AllocateAligned<float>((rows + tile_rows) * pitch_)) {
    if (!values_) throw std::bad_alloc();
    std::fill_n(values_.get(), (rows + tile_rows) * pitch_, 0.0F);
  }

  float* operator[](int64_t row) const { return values_.get() + row * pitch_; }
  Strided strided() const { return {values_.get(), pitch_, 1}; }

  // Sets the first `rows` to those that lie `pitch` apart.
  template <typename T>
  void copy(const T* from, int64_t pitch, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) scale_row(from + row * pitch, (*this)[row], 1);
  }

  // The same for every column, with `rows` values each, times `factor`.
  template <typename T>
  void copy_transposed(const T* from, int64_t pitch, int64_t rows, float factor = 1) {
    for (int64_t column = 0; column < columns_; ++column, from += pitch) {
      for (int64_t row = 0; row < rows; ++row)
        (*this)[row][column] = factor * hwy::ConvertScalarTo<float>(from[row]);
    }
  }

  template <typename T>
  void write_row(int64_t row, T* to, float factor) const {
    scale_row((*this)[row], to, factor);
  }

  // Of `left` [rows, depth] and `right` [depth, these columns]. With `Paired`, each of their
  // elements holds two bfloat16 values, which are neighbours in depth.
  template <bool Paired = false>
  void set_product(const Strided& left, const Matrix& right, int64_t rows, int64_t depth) {
    multiply<false, Paired>(left, right, rows, depth);
  }
  void add_product(const Strided& left, const Matrix& right, int64_t rows, int64_t depth) {
    multiply<true, false>(left, right, rows, depth);
  }

 private:
  template <typename From, typename To>
  void scale_row(const From* from, To* to, float factor) const {
    for_lanes(columns_, [&](auto lanes) HWY_ATTR {
      lanes.store(hn::Mul(lanes.load(from), splat(factor)), to);
    });
  }

  // A strip of `right` stays in the L1 cache while the rows of `left` pass.
  template <bool Adds, bool Paired, int Vectors = tile_vectors>
  HWY_NOINLINE void multiply(const Strided& left, const Matrix& right, int64_t rows, int64_t depth,
                             int64_t column = 0) {
    for (; column + (Vectors - 1) * vector_width < columns_; column += Vectors * vector_width) {
      for (int64_t first = 0; first < rows; first += tile_rows) {
        const Strided own{left.first + first * left.row_step, left.row_step, left.column_step};
        multiply_tile<Adds, Paired, Vectors>(own, rows - first, right[0] + column, depth,
                                             (*this)[first] + column);
      }
    }
    if constexpr (Vectors > 1)
      multiply<Adds, Paired, Vectors - 1>(left, right, rows, depth, column);
  }

  // Beyond its `rows` it repeats the last.
  template <bool Adds, bool Paired, int Vectors>
  HWY_INLINE void multiply_tile(const Strided left, int64_t rows, const float* right, int64_t depth,
                                float* result) const {
    const int64_t pitch = pitch_;
    const float* lefts[tile_rows];
    Vector sums[tile_rows][Vectors];
    SWAV_UNROLL for (int row = 0; row < tile_rows; ++row) {
      lefts[row] = left.first + std::min<int64_t>(row, rows - 1) * left.row_step;
      SWAV_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[row][v] =
            Adds ? hn::Load(Floats(), result + row * pitch + v * vector_width) : splat(0);
      }
    }
    for (int64_t at = 0; depth > 0; --depth, at += left.column_step, right += pitch) {
      Vector values[Vectors];
      SWAV_UNROLL for (int v = 0; v < Vectors; ++v) {
        values[v] = hn::Load(Floats(), right + v * vector_width);
      }
      SWAV_UNROLL for (int row = 0; row < tile_rows; ++row) {
        const Vector factor = splat(lefts[row][at]);
        SWAV_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[row][v] = Paired ? add_pairs(factor, values[v], sums[row][v])
                                : hn::MulAdd(factor, values[v], sums[row][v]);
        }
      }
    }
    SWAV_UNROLL for (int row = 0; row < tile_rows; ++row) {
      SWAV_UNROLL for (int v = 0; v < Vectors; ++v) {
        hn::Store(sums[row][v], Floats(), result + row * pitch + v * vector_width);
      }
    }
  }

  int64_t columns_;
  int64_t pitch_;
  hwy::AlignedFreeUniquePtr<float[]> values_;
};

}  // namespace swav::kernels::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

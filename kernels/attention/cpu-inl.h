// A part of cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <cstring>
#include <numbers>

#include "kernels/attention/attention.h"
#include "kernels/cpu/lanes-inl.h"
// Only after the lanes.
#include "kernels/attention/matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::attention {

constexpr int64_t queries_in_a_block = 8 * tile_rows;
constexpr int64_t blocks_in_a_task = 8;  // of the forward pass

// 2^x for x ≤ 0, to 4e-7. Its floor keeps products clear of subnormal numbers, and passes NaN on.
HWY_INLINE Vector power_of_two(Vector x) {
  const hn::RebindToSigned<Floats> integers;
  x = hn::IfThenElse(hn::Lt(x, splat(-60)), splat(-60), x);
  const Vector rounder = splat(0x1.8p23F + 127);  // It leaves a biased exponent in the low bits.
  const Vector rounded = hn::Add(x, rounder);
  const Vector rest = hn::Sub(x, hn::Sub(rounded, rounder));
  Vector sum = splat(0.00132647273F);
  SWAV_UNROLL for (const float factor : {0.00967151305F, 0.0555073375F, 0.240222421F,
                                         std::numbers::ln2_v<float>, 1.0F}) {
    sum = hn::MulAdd(sum, rest, splat(factor));
  }
  return hn::Mul(sum, hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(integers, rounded))));
}

// Writes 2^(factor · score - shift) for `count` scores, and returns the sum of those powers.
template <typename T>
HWY_INLINE float exponentiate_row(const float* scores, int64_t count, float factor, float shift,
                                  T* to) {
  Vector sums = splat(0);
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    const Vector powers =
        power_of_two(lanes.pad(hn::MulSub(lanes.load(scores), splat(factor), splat(shift)), 0));
    lanes.store(powers, to);
    sums = hn::Add(sums, lanes.pad(powers, 0));
  });
  return hn::ReduceSum(Floats(), sums);
}

HWY_INLINE float largest_of(const float* scores, int64_t count) {
  Vector peaks = splat(-INFINITY);
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    peaks = hn::Max(peaks, lanes.pad(lanes.load(scores), -INFINITY));
  });
  return hn::ReduceMax(Floats(), peaks);
}

enum class Part { queries, keys, values };

// Where one head of one image is.
template <typename T>
struct Head {
  Head(const Attention& of, int64_t index)
      : job(of),
        pitch(job.heads * job.width),
        in_qkv(index / job.heads * job.tokens * 3 * pitch + index % job.heads * job.width),
        in_output(index / job.heads * job.queries * pitch + index % job.heads * job.width),
        log_sums(job.log_sums + index * job.queries),
        scale(1 / std::sqrt(static_cast<float>(job.width))) {}

  int64_t place(Part part, int64_t token) const {
    return in_qkv + (3 * token + static_cast<int>(part)) * pitch;
  }

  void copy(Matrix& to, Part part, int64_t first, int64_t count) const {
    to.copy(static_cast<const T*>(job.qkv) + place(part, first), 3 * pitch, count);
  }

  Matrix rows(Part part) const {
    Matrix all(job.tokens, job.width);
    copy(all, part, 0, job.tokens);
    return all;
  }

  Matrix columns(Part part, float factor = 1) const {
    Matrix all(job.width, job.tokens);
    all.copy_transposed(static_cast<const T*>(job.qkv) + place(part, 0), 3 * pitch, job.width,
                        factor);
    return all;
  }

  // A query times this gives its scores, as powers of two.
  Matrix scaled_keys() const { return columns(Part::keys, scale * std::numbers::log2e_v<float>); }

  // The outputs of `count` queries from the `first`, each divided by its sum.
  void write(const Matrix& mixed, int64_t first, int64_t count, const float* sums) const {
    T* output = static_cast<T*>(job.output) + in_output + first * pitch;
    for (int64_t row = 0; row < count; ++row)
      mixed.write_row(row, output + row * pitch, 1 / sums[row]);
  }

  const Attention& job;
  int64_t pitch;  // of the output
  int64_t in_qkv;
  int64_t in_output;
  float* log_sums;
  float scale;
};

template <typename T>
void attend(const Head<T>& head, int64_t begin, int64_t end) {
  const Attention& job = head.job;
  const Matrix keys = head.scaled_keys();
  const Matrix values = head.rows(Part::values);
  Matrix queries(queries_in_a_block, job.width);
  Matrix scores(queries_in_a_block, job.tokens);
  Matrix mixed(queries_in_a_block, job.width);
  for (int64_t first = begin; first < end; first += queries_in_a_block) {
    const int64_t count = std::min(queries_in_a_block, end - first);
    head.copy(queries, Part::queries, first, count);
    scores.set_product(queries.strided(), keys, count, job.width);
    float sums[queries_in_a_block];
    for (int64_t row = 0; row < count; ++row) {
      const float largest = largest_of(scores[row], job.tokens);
      sums[row] = exponentiate_row(scores[row], job.tokens, 1, largest, scores[row]);
      head.log_sums[first + row] = largest + std::log2(sums[row]);
    }
    mixed.set_product(scores.strided(), values, count, job.tokens);
    head.write(mixed, first, count, sums);
  }
}

// The same without widening to float32, for a head of an even width.
inline void attend_in_pairs(const Head<hwy::bfloat16_t>& head, int64_t begin, int64_t end) {
  using Half = hwy::bfloat16_t;
  const Attention& job = head.job;
  const auto row_of = [&](Part part, int64_t token) {
    return static_cast<const Half*>(job.qkv) + head.place(part, token);
  };
  const int64_t depth = job.width / 2;
  const int64_t couples = divide_up(job.tokens, 2);
  Matrix keys(depth, job.tokens);
  Matrix values(couples, job.width);
  for (int64_t token = 0; token < job.tokens; ++token) {
    const Half* key = row_of(Part::keys, token);
    for (int64_t i = 0; i < depth; ++i) std::memcpy(keys[i] + token, key + 2 * i, sizeof(float));
    for_lanes(job.width, [&](auto lanes) HWY_ATTR {
      const auto bits =
          hn::BitCast(hn::RebindToUnsigned<Floats>(), lanes.load(row_of(Part::values, token)));
      const Vector placed =
          hn::BitCast(Floats(), hn::ShiftRightSame(bits, token % 2 == 0 ? 16 : 0));
      lanes.store(hn::Or(placed, lanes.load(values[token / 2])), values[token / 2]);
    });
  }
  Matrix queries(queries_in_a_block, depth);
  Matrix scores(queries_in_a_block, job.tokens);
  Matrix shares(queries_in_a_block, couples);
  Matrix mixed(queries_in_a_block, job.width);
  const float factor = head.scale * std::numbers::log2e_v<float>;
  for (int64_t first = begin; first < end; first += queries_in_a_block) {
    const int64_t count = std::min(queries_in_a_block, end - first);
    for (int64_t row = 0; row < count; ++row)
      std::memcpy(queries[row], row_of(Part::queries, first + row), depth * sizeof(float));
    scores.set_product<true>(queries.strided(), keys, count, depth);
    float sums[queries_in_a_block];
    for (int64_t row = 0; row < count; ++row) {
      const float largest = factor * largest_of(scores[row], job.tokens);
      sums[row] = exponentiate_row(scores[row], job.tokens, factor, largest,
                                   reinterpret_cast<Half*>(shares[row]));
      head.log_sums[first + row] = largest + std::log2(sums[row]);
    }
    mixed.set_product<true>(shares.strided(), values, count, couples);
    head.write(mixed, first, count, sums);
  }
}

inline void forward(Context& context, const Attention& job) {
  const int64_t step = blocks_in_a_task * queries_in_a_block;
  const int64_t parts = divide_up(job.queries, step);
  with_type(job.type, [&]<typename T>(T) {
    context.parallel(job.images * job.heads * parts, [&](int64_t task) {
      const int64_t begin = task % parts * step;
      const int64_t end = std::min(begin + step, job.queries);
      if (has_pairs && job.type == Type::bfloat16 && job.width % 2 == 0) {
        attend_in_pairs({job, task / parts}, begin, end);
      } else {
        attend<T>({job, task / parts}, begin, end);
      }
    });
  });
}

// Turns a query's gradient for its `shares` into that for its scores.
HWY_INLINE void through_softmax(const float* shares, float* gradients, int64_t count) {
  Vector sums = splat(0);
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    sums = hn::MulAdd(lanes.load(shares), lanes.load(gradients), sums);
  });
  const Vector mean = hn::SumOfLanes(Floats(), sums);
  for_lanes(count, [&](auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(lanes.load(shares), hn::Sub(lanes.load(gradients), mean)), gradients);
  });
}

template <typename T>
void differentiate(const Head<T>& head, const T* output_gradient, T* qkv_gradient) {
  const Attention& job = head.job;
  const Matrix scaled_keys = head.scaled_keys();
  const Matrix keys = head.rows(Part::keys);
  const Matrix values = head.columns(Part::values);
  Matrix of_keys(job.tokens, job.width);
  Matrix of_values(job.tokens, job.width);
  Matrix queries(queries_in_a_block, job.width);
  Matrix of_queries(queries_in_a_block, job.width);
  Matrix incoming(queries_in_a_block, job.width);
  Matrix shares(queries_in_a_block, job.tokens);
  Matrix of_scores(queries_in_a_block, job.tokens);
  for (int64_t first = 0; first < job.queries; first += queries_in_a_block) {
    const int64_t count = std::min(queries_in_a_block, job.queries - first);
    head.copy(queries, Part::queries, first, count);
    incoming.copy(output_gradient + head.in_output + first * head.pitch, head.pitch, count);
    shares.set_product(queries.strided(), scaled_keys, count, job.width);
    of_scores.set_product(incoming.strided(), values, count, job.width);
    for (int64_t row = 0; row < count; ++row) {
      exponentiate_row(shares[row], job.tokens, 1, head.log_sums[first + row], shares[row]);
      through_softmax(shares[row], of_scores[row], job.tokens);
    }
    of_values.add_product(shares.strided().transposed(), incoming, job.tokens, count);
    of_keys.add_product(of_scores.strided().transposed(), queries, job.tokens, count);
    of_queries.set_product(of_scores.strided(), keys, count, job.tokens);
    for (int64_t row = 0; row < count; ++row)
      of_queries.write_row(row, qkv_gradient + head.place(Part::queries, first + row), head.scale);
  }
  for (int64_t token = 0; token < job.tokens; ++token) {
    if (token >= job.queries)
      std::fill_n(qkv_gradient + head.place(Part::queries, token), job.width, T{});
    of_keys.write_row(token, qkv_gradient + head.place(Part::keys, token), head.scale);
    of_values.write_row(token, qkv_gradient + head.place(Part::values, token), 1);
  }
}

inline void backward(Context& context, const Attention& job, const void* output_gradient,
                     void* qkv_gradient) {
  with_type(job.type, [&]<typename T>(T) {
    context.parallel(job.images * job.heads, [&](int64_t task) {
      differentiate({job, task}, static_cast<const T*>(output_gradient),
                    static_cast<T*>(qkv_gradient));
    });
  });
}

}  // namespace swav::kernels::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

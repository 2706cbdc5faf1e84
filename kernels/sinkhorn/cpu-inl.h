// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <vector>

#include "kernels/cpu/lanes-inl.h"
#include "kernels/sinkhorn/sinkhorn.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::sinkhorn {

// Few enough that a strip of 3,000 prototypes stays in the L2 cache between two readings.
constexpr int64_t strip_rows = 32;

// log Σ exp(factor · rows) down the columns of `rows` [height, width].
inline void column_log_sums(const float* rows, int64_t height, int64_t width, float factor,
                            float* sums) {
  std::vector<float> buffer(width, -INFINITY);
  float* largest = buffer.data();
  const Vector scale = splat(factor);
  for (const float* row = rows; row < rows + height * width; row += width) {
    for_lanes(width, [&](auto lanes) HWY_ATTR {
      lanes.store(hn::Max(lanes.load(largest), hn::Mul(lanes.load(row), scale)), largest);
    });
  }
  std::fill_n(sums, width, 0.0F);
  for (const float* row = rows; row < rows + height * width; row += width) {
    for_lanes(width, [&](auto lanes) HWY_ATTR {
      const Vector power = exp_below_one(hn::MulSub(lanes.load(row), scale, lanes.load(largest)));
      lanes.store(hn::Add(lanes.load(sums), power), sums);
    });
  }
  for_lanes(width, [&](auto lanes) HWY_ATTR {
    lanes.store(hn::Add(logarithm(lanes.load(sums)), lanes.load(largest)), sums);
  });
}

// Fills `powers` with a row's codes times a constant, and returns the inverse of that constant.
HWY_INLINE Vector row_powers(const SinkhornInput& input, int64_t crop, int64_t row, float* powers) {
  const float* scores = input.scores + (crop * input.rows + row) * input.prototypes;
  const float* log_totals = input.log_totals + crop * input.prototypes;
  const Vector scale = splat(input.inverse_epsilon);
  const Exponentials softmax = exponentiate(input.prototypes, powers, [&](auto lanes) HWY_ATTR {
    return hn::MulSub(lanes.load(scores), scale, lanes.load(log_totals));
  });
  return splat(1 / softmax.sum);
}

// Adds up the codes themselves, at one exponential a score. They cannot all underflow: after one
// iteration, a prototype's codes over all ranks sum to at least 1 / prototypes.
inline void strip_totals(const SinkhornInput& input, int64_t crop, int64_t begin, int64_t end,
                         float* next) {
  std::vector<float> buffer(input.prototypes);
  float* powers = buffer.data();
  std::fill_n(next, input.prototypes, 0.0F);
  for (int64_t row = begin; row < end; ++row) {
    const Vector share = row_powers(input, crop, row, powers);
    for_lanes(input.prototypes, [&](auto lanes) HWY_ATTR {
      lanes.store(hn::MulAdd(lanes.load(powers), share, lanes.load(next)), next);
    });
  }
  const float* log_totals = input.log_totals + crop * input.prototypes;
  for_lanes(input.prototypes, [&](auto lanes) HWY_ATTR {
    lanes.store(hn::Add(logarithm(lanes.load(next)), lanes.load(log_totals)), next);
  });
}

inline void merge(Context& /*context*/, const float* logs, int64_t parts, int64_t count,
                  float* merged) {
  column_log_sums(logs, parts, count, 1, merged);
}

inline void totals(Context& context, const SinkhornInput& input, float* next) {
  const int64_t strips = divide_up(input.rows, strip_rows);
  float* partials = context.scratch(strips * input.crops * input.prototypes);
  context.parallel(strips * input.crops, [&](int64_t task) {
    const int64_t crop = task % input.crops;
    const int64_t begin = task / input.crops * strip_rows;
    const int64_t end = std::min(begin + strip_rows, input.rows);
    float* partial = partials + task * input.prototypes;
    if (input.log_totals) {
      strip_totals(input, crop, begin, end, partial);
    } else {
      column_log_sums(input.scores + (crop * input.rows + begin) * input.prototypes, end - begin,
                      input.prototypes, input.inverse_epsilon, partial);
    }
  });
  merge(context, partials, strips, input.crops * input.prototypes, next);
}

inline void assign(Context& context, const SinkhornInput& input, int64_t keep, float* codes) {
  context.parallel(input.crops * keep, [&](int64_t task) HWY_ATTR {
    float* row = codes + task * input.prototypes;
    const Vector share = row_powers(input, task / keep, input.rows - keep + task % keep, row);
    for_lanes(input.prototypes,
              [&](auto lanes) HWY_ATTR { lanes.store(hn::Mul(lanes.load(row), share), row); });
  });
}

inline SinkhornBody body() { return {totals, merge, assign}; }

}  // namespace swav::kernels::HWY_NAMESPACE::sinkhorn
HWY_AFTER_NAMESPACE();

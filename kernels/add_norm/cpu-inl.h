// A part of cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>

#include "kernels/add_norm/add_norm.h"
#include "kernels/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::add_norm {

constexpr int64_t rows_in_a_task = 32;  // of the forward pass

// The job is a copy, so that its pointers stay in registers.
template <typename T>
HWY_INLINE void forward_row(const AddNormForward job, int64_t row) {
  const int64_t start = row * job.width;
  float* sum = job.sum + start;
  Vector totals = splat(0);
  for_lanes(job.width, [&](auto lanes) HWY_ATTR {
    Vector added =
        hn::Add(lanes.load(static_cast<const T*>(job.branch) + start), lanes.load(job.branch_bias));
    if (job.gamma) added = hn::Mul(added, lanes.load(job.gamma));
    const Vector value = hn::Add(added, lanes.load(job.residual + start));
    lanes.store(value, sum);
    totals = hn::Add(totals, value);
  });
  const float mean = hn::ReduceSum(Floats(), totals) / job.width;
  Vector squares = splat(0);
  for_lanes(job.width, [&](auto lanes) HWY_ATTR {
    const Vector centred = lanes.pad(hn::Sub(lanes.load(sum), splat(mean)), 0);
    squares = hn::MulAdd(centred, centred, squares);
  });
  const float scale = 1 / std::sqrt(hn::ReduceSum(Floats(), squares) / job.width + job.epsilon);
  job.statistics[2 * row] = mean;
  job.statistics[2 * row + 1] = scale;
  for_lanes(job.width, [&](auto lanes) HWY_ATTR {
    const Vector standard = hn::Mul(hn::Sub(lanes.load(sum), splat(mean)), splat(scale));
    lanes.store(hn::MulAdd(standard, lanes.load(job.weight), lanes.load(job.bias)),
                static_cast<T*>(job.normed) + start);
  });
}

// Adds the row's share to `totals`, [parameters, width].
template <typename T>
HWY_INLINE void backward_row(const AddNormBackward job, int64_t row, float* totals) {
  const int64_t start = row * job.width;
  const T* incoming = static_cast<const T*>(job.normed_gradient) + start;
  const auto standard = [&, mean = job.statistics[2 * row],
                         scale = job.statistics[2 * row + 1]](auto lanes) HWY_ATTR {
    return hn::Mul(hn::Sub(lanes.load(job.sum + start), splat(mean)), splat(scale));
  };
  const auto accumulate = [&](auto lanes, AddNormBackward::Parameter of, Vector share) HWY_ATTR {
    float* total = totals + of * job.width;
    lanes.store(hn::Add(lanes.load(total), share), total);
  };
  Vector plain = splat(0);
  Vector weighted = splat(0);
  for_lanes(job.width, [&](auto lanes) HWY_ATTR {
    const Vector of_standard = hn::Mul(lanes.load(incoming), lanes.load(job.weight));
    plain = hn::Add(plain, of_standard);
    weighted = hn::MulAdd(of_standard, standard(lanes), weighted);
    accumulate(lanes, AddNormBackward::of_bias, lanes.load(incoming));
    accumulate(lanes, AddNormBackward::of_weight, hn::Mul(lanes.load(incoming), standard(lanes)));
  });
  plain = splat(hn::ReduceSum(Floats(), plain) / job.width);
  weighted = splat(hn::ReduceSum(Floats(), weighted) / job.width);
  const Vector scale = splat(job.statistics[2 * row + 1]);
  for_lanes(job.width, [&](auto lanes) HWY_ATTR {
    const Vector centred = hn::MulSub(lanes.load(incoming), lanes.load(job.weight), plain);
    Vector gradient = hn::MulAdd(hn::NegMulAdd(standard(lanes), weighted, centred), scale,
                                 lanes.load(job.sum_gradient + start));
    lanes.store(gradient, job.residual_gradient + start);
    if (job.gamma) {
      const Vector added = hn::Add(lanes.load(static_cast<const T*>(job.branch) + start),
                                   lanes.load(job.branch_bias));
      accumulate(lanes, AddNormBackward::of_gamma, hn::Mul(gradient, added));
      gradient = hn::Mul(gradient, lanes.load(job.gamma));
    }
    accumulate(lanes, AddNormBackward::of_branch_bias, gradient);
    lanes.store(gradient, static_cast<T*>(job.branch_gradient) + start);
  });
}

inline void forward(Context& context, const AddNormForward& job) {
  with_type(job.type, [&]<typename T>(T) {
    context.parallel(divide_up(job.rows, rows_in_a_task), [&](int64_t task) HWY_ATTR {
      const int64_t end = std::min((task + 1) * rows_in_a_task, job.rows);
      for (int64_t row = task * rows_in_a_task; row < end; ++row) forward_row<T>(job, row);
    });
  });
}

inline void backward(Context& context, const AddNormBackward& job) {
  const int64_t count = AddNormBackward::parameters * job.width;
  with_type(job.type, [&]<typename T>(T) {
    context.parallel(job.parts, [&](int64_t part) HWY_ATTR {
      float* totals = job.parameter_gradients + part * count;
      std::fill_n(totals, count, 0.0F);
      const int64_t end = job.rows * (part + 1) / job.parts;
      for (int64_t row = job.rows * part / job.parts; row < end; ++row)
        backward_row<T>(job, row, totals);
    });
  });
}

}  // namespace swav::kernels::HWY_NAMESPACE::add_norm
HWY_AFTER_NAMESPACE();

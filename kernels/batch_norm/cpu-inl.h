// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <array>

#include "kernels/batch_norm/channel.h"
#include "kernels/batch_norm/tiling.h"
#include "kernels/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::batch_norm {

// Repeats each of `values` [slices, channels] to the length of a line: [slices, values, line].
template <size_t Count>
const float* repeat(Context& context, const Activations& shape,
                    const std::array<const float*, Count>& values) {
  const Tiling tiling(shape);
  float* lines = context.scratch(shape.slices * int64_t{Count} * tiling.line());
  float* line = lines;
  for (int64_t slice = 0; slice < shape.slices; ++slice) {
    for (const float* value : values) {
      tiling.repeat(value + slice * shape.channels, line);
      line += tiling.line();
    }
  }
  return lines;
}

// The same lanes of `Depth` lines, `stride` apart, which share their constants and their sums.
template <typename Lanes, int Depth>
struct Column {
  Lanes lanes;
  int64_t task;
  int64_t first;
  int64_t stride;
  int64_t line;
  const float* constants;

  HWY_INLINE Vector constant(int which) const { return lanes.load(constants + which * line); }

  // Calls visit(lanes) with their place in the activations.
  template <typename Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    HWY_UNROLL(4)
    for (int i = 0; i < Depth; ++i) visit(Lanes{lanes.at + first + i * stride, lanes.count});
  }
};

// Calls visit(column) all over the activations, with `values` for the constants. The visitor
// captures by value, and a task's own copy tells the compiler that no store changes its pointers.
template <size_t Count, typename Visit>
void sweep(Context& context, const Activations& shape,
           const std::array<const float*, Count>& values, const Visit& visitor) {
  const Tiling tiling(shape);
  const float* repeated = repeat(context, shape, values);
  context.parallel(tiling.tasks(), [&](int64_t task) HWY_ATTR {
    const Visit visit = visitor;
    const int64_t line = tiling.line();
    const int64_t end = tiling.end(task);
    const float* constants = repeated + tiling.slice_of(task) * int64_t{Count} * line;
    // The task's four quarters are walked side by side. Four neighbouring lines would share their
    // constants as well, but hopping between them defeats the processor's prefetcher.
    const int64_t begin = tiling.begin(task);
    const int64_t quarter = (end - begin) / (4 * line) * line;
    for (int64_t at = begin; at < begin + quarter; at += line) {
      for_lanes(line, [&]<typename L>(L lanes) HWY_ATTR {
        visit(Column<L, 4>{lanes, task, at, quarter, line, constants});
      });
    }
    for (int64_t at = begin + 4 * quarter; at < end; at += line) {
      for_lanes(std::min(line, end - at), [&]<typename L>(L lanes) HWY_ATTR {
        visit(Column<L, 1>{lanes, task, at, 0, line, constants});
      });
    }
  });
}

// Per-channel Σa and Σab, kept apart for each task.
class Sums {
 public:
  Sums(Context& context, const Activations& shape) : tiling_(shape), line_(tiling_.line()) {
    partials_ = context.scratch(tiling_.tasks() * 2 * line_);
    std::fill_n(partials_, tiling_.tasks() * 2 * line_, 0.0F);
  }

  // term(lanes, add) calls add(a, b).
  template <typename Column, typename Term>
  HWY_INLINE void add(const Column& column, const Term& term) const {
    float* partial = partials_ + column.task * 2 * line_;
    Vector plain = column.lanes.load(partial);
    Vector products = column.lanes.load(partial + line_);
    column.for_each([&](auto lanes) HWY_ATTR {
      term(lanes, [&](Vector a, Vector b) HWY_ATTR {
        plain = hn::Add(a, plain);
        products = hn::MulAdd(a, b, products);
      });
    });
    column.lanes.store(plain, partial);
    column.lanes.store(products, partial + line_);
  }

  void finish(int64_t slice, float* sums) const { tiling_.add_up(partials_, slice, sums); }

 private:
  Tiling tiling_;
  int64_t line_;
  float* partials_;
};

template <typename Job>
void finish(Context& /*context*/, const Job& job) {
  for (int64_t channel = 0; channel < job.shape.channels; ++channel) finish_channel(job, channel);
}

inline void moments(Context& context, const Activations& shape, const void* input, float* result,
                    const FinishForward* then) {
  const int64_t channels = shape.channels;
  float* pivots = context.scratch(shape.slices * channels);
  const Sums sums(context, shape);
  with_type(shape.type, [&]<typename T>(T) {
    const auto* x = static_cast<const T*>(input);
    for (int64_t slice = 0; slice < shape.slices; ++slice) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        pivots[slice * channels + channel] = choose_pivot(shape.rows, [&](int64_t row) {
          return hwy::ConvertScalarTo<float>(x[(slice * shape.rows + row) * channels + channel]);
        });
      }
    }
    sweep<1>(context, shape, {pivots}, [=](auto column) HWY_ATTR {
      const Vector pivot = column.constant(0);
      sums.add(column, [&](auto lanes, auto add) HWY_ATTR {
        const Vector centred = hn::Sub(lanes.load(x), pivot);
        add(centred, centred);
      });
    });
  });
  for (int64_t slice = 0; slice < shape.slices; ++slice) {
    float* own = result + slice * Moments::rows * channels;
    sums.finish(slice, own);
    std::copy_n(pivots + slice * channels, channels, own + Moments::pivot * channels);
    std::fill_n(own + Moments::count * channels, channels, static_cast<float>(shape.rows));
  }
  if (then) finish(context, *then);
}

// The next layer keeps the output anyway, and reading it again is a small part of a CPU's step.
inline int64_t mask_bytes(const Affine& /*job*/) { return 0; }

inline void affine(Context& context, const Affine& job) {
  // Comparing with a floor, unlike taking a maximum, passes NaN on.
  const float floor = job.relu ? 0 : -INFINITY;
  with_type(job.shape.type, [&]<typename T>(T) {
    const auto* x = static_cast<const T*>(job.input);
    const auto* residual = static_cast<const T*>(job.residual);
    auto* output = static_cast<T*>(job.output);
    sweep<2>(context, job.shape, {job.scale, job.shift}, [=](auto column) HWY_ATTR {
      const Vector scale = column.constant(0);
      const Vector shift = column.constant(1);
      column.for_each([&](auto lanes) HWY_ATTR {
        Vector y = hn::MulAdd(lanes.load(x), scale, shift);
        if (residual) y = hn::Add(y, lanes.load(residual));
        lanes.store(hn::IfThenZeroElse(hn::Lt(y, splat(floor)), y), output);
      });
    });
  });
}

HWY_INLINE Vector through_relu(Vector gradient, Vector output) {
  return hn::IfThenZeroElse(hn::Le(output, splat(0)), gradient);
}

inline void gradient_sums(Context& context, const Backward& job, float* result,
                          const FinishBackward* then) {
  const Sums sums(context, job.shape);
  with_type(job.shape.type, [&]<typename T>(T) {
    const auto* input = static_cast<const T*>(job.input);
    const auto* incoming = static_cast<const T*>(job.output_gradient);
    const auto* branch = static_cast<const T*>(job.branch_gradient);
    const auto* output = static_cast<const T*>(job.output);
    auto* masked = static_cast<T*>(job.masked_gradient);
    const std::array values{kept(job, Statistics::scale), kept(job, Statistics::shift),
                            kept(job, Statistics::mean)};
    sweep(context, job.shape, values, [=, relu = job.relu](auto column) HWY_ATTR {
      const Vector scale = column.constant(0);
      const Vector shift = column.constant(1);
      const Vector mean = column.constant(2);
      sums.add(column, [&](auto lanes, auto add) HWY_ATTR {
        const Vector x = lanes.load(input);
        Vector g = lanes.load(incoming);
        if (branch) g = hn::Add(g, lanes.load(branch));
        if (relu) g = through_relu(g, output ? lanes.load(output) : hn::MulAdd(x, scale, shift));
        if (masked) lanes.store(g, masked);
        add(g, hn::Sub(x, mean));
      });
    });
  });
  for (int64_t slice = 0; slice < job.shape.slices; ++slice) {
    sums.finish(slice, result + slice * 2 * job.shape.channels);
  }
  if (then) finish(context, *then);
}

inline void input_gradient(Context& context, const Backward& job, const float* slopes,
                           const float* offsets, void* gradient) {
  with_type(job.shape.type, [&]<typename T>(T) {
    const auto* input = static_cast<const T*>(job.input);
    const auto* incoming = static_cast<const T*>(job.output_gradient);
    auto* outgoing = static_cast<T*>(gradient);
    const std::array values{kept(job, Statistics::scale), kept(job, Statistics::shift), slopes,
                            offsets};
    sweep(context, job.shape, values, [=, relu = job.relu](auto column) HWY_ATTR {
      const Vector scale = column.constant(0);
      const Vector shift = column.constant(1);
      const Vector slope = column.constant(2);
      const Vector offset = column.constant(3);
      column.for_each([&](auto lanes) HWY_ATTR {
        const Vector x = lanes.load(input);
        Vector g = lanes.load(incoming);
        if (relu) g = through_relu(g, hn::MulAdd(x, scale, shift));
        lanes.store(hn::MulAdd(g, scale, hn::MulAdd(x, slope, offset)), outgoing);
      });
    });
  });
}

inline BatchNormBody body() {
  return {moments,       finish<FinishForward>,  mask_bytes,    affine,
          gradient_sums, finish<FinishBackward>, input_gradient};
}

}  // namespace swav::kernels::HWY_NAMESPACE::batch_norm
HWY_AFTER_NAMESPACE();

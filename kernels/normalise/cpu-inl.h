// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <array>

#include "kernels/cpu/lanes-inl.h"
#include "kernels/normalise/normalise.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::normalise {

// A whole number of pixels and of vectors.
constexpr int64_t line = 3 * 128;
constexpr int64_t task_size = 256 * line;

inline void run(Context& context, const Normalise& job) {
  std::array<float, line> scale{};
  std::array<float, line> shift{};
  for (int64_t i = 0; i < line; ++i) {
    scale[i] = job.scale[i % 3];
    shift[i] = job.shift[i % 3];
  }
  with_type(job.type, [&]<typename T>(T) {
    context.parallel(divide_up(job.count, task_size), [&](int64_t task) HWY_ATTR {
      const int64_t end = std::min(job.count, (task + 1) * task_size);
      for (int64_t at = task * task_size; at < end; at += line) {
        const uint8_t* pixels = job.pixels + at;
        T* output = static_cast<T*>(job.output) + at;
        for_lanes(std::min(line, end - at), [&](auto lanes) HWY_ATTR {
          lanes.store(
              hn::MulAdd(lanes.load(pixels), lanes.load(scale.data()), lanes.load(shift.data())),
              output);
        });
      }
    });
  });
}

inline NormaliseBody body() { return run; }

}  // namespace swav::kernels::HWY_NAMESPACE::normalise
HWY_AFTER_NAMESPACE();

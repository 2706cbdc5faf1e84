// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <vector>

#include "kernels/cpu/lanes-inl.h"
#include "kernels/pixel_loss/pixel_loss.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::pixels {

// A pixel's place between two cells of the logits.
struct Between {
  int64_t first;
  int64_t second;
  float share;  // of the second

  Between(int64_t pixel, int64_t length, int64_t cells, bool aligns_corners) {
    const double place = aligns_corners ? pixel * (cells - 1.0) / std::max<int64_t>(length - 1, 1)
                                        : std::max((pixel + 0.5) * cells / length - 0.5, 0.0);
    first = static_cast<int64_t>(place);
    second = std::min(first + 1, cells - 1);
    share = static_cast<float>(place - first);
  }
};

// One row of a mask, with each cell's classes padded to whole vectors.
struct Row {
  int64_t pitch;
  std::vector<float> logits;
  std::vector<float> gradient;
  std::vector<float> powers;

  float add_pixel(const Between& x, int64_t label, float weight) {
    const float* left = &logits[x.first * pitch];
    const float* right = &logits[x.second * pitch];
    const Exponentials softmax = exponentiate(pitch, powers.data(), [&](auto lanes) HWY_ATTR {
      return hn::MulAdd(hn::Sub(lanes.load(right), lanes.load(left)), splat(x.share),
                        lanes.load(left));
    });
    for_lanes(pitch, [&](auto lanes) HWY_ATTR {
      const auto is_true = hn::Eq(hn::Iota(Floats(), lanes.at), splat(static_cast<float>(label)));
      const Vector slope = hn::MulSub(lanes.load(powers.data()), splat(weight / softmax.sum),
                                      hn::IfThenElseZero(is_true, splat(weight)));
      float* cell = &gradient[x.first * pitch];
      lanes.store(hn::MulAdd(slope, splat(1 - x.share), lanes.load(cell)), cell);
      cell = &gradient[x.second * pitch];
      lanes.store(hn::MulAdd(slope, splat(x.share), lanes.load(cell)), cell);
    });
    return weight * (softmax.largest + std::log(softmax.sum) - left[label] -
                     (right[label] - left[label]) * x.share);
  }
};

inline void of_image(const PixelLoss& job, int64_t image, const std::vector<Between>& across) {
  const int64_t pitch = (job.classes + lane_count() - 1) / lane_count() * lane_count();
  Row row{pitch, std::vector<float>(job.columns * pitch, -1e30F), {}, std::vector<float>(pitch)};
  const uint8_t* mask = job.masks + image * job.height * job.width;
  double loss = 0;
  for (int64_t line = 0; line < job.height; ++line, mask += job.width) {
    const Between y(line, job.height, job.rows, job.aligns_corners);
    const auto for_each_cell = [&](const auto& visit) HWY_ATTR {
      for (int64_t column = 0; column < job.columns; ++column) {
        const auto at = [&](int64_t own) {
          return ((image * job.rows + own) * job.columns + column) * job.classes;
        };
        for_lanes(job.classes, [&](auto lanes) HWY_ATTR {
          visit(lanes, column * pitch, at(y.first), at(y.second));
        });
      }
    };
    for_each_cell([&](auto lanes, int64_t cell, int64_t above, int64_t below) HWY_ATTR {
      const Vector upper = lanes.load(job.logits + above);
      lanes.store(hn::MulAdd(hn::Sub(lanes.load(job.logits + below), upper), splat(y.share), upper),
                  &row.logits[cell]);
    });
    row.gradient.assign(row.logits.size(), 0);
    for (int64_t x = 0; x < job.width; ++x) {
      if (mask[x] < job.classes) loss += row.add_pixel(across[x], mask[x], job.weights[mask[x]]);
    }
    for_each_cell([&](auto lanes, int64_t cell, int64_t above, int64_t below) HWY_ATTR {
      const Vector slope = lanes.load(&row.gradient[cell]);
      lanes.store(hn::MulAdd(slope, splat(1 - y.share), lanes.load(job.gradient + above)),
                  job.gradient + above);
      lanes.store(hn::MulAdd(slope, splat(y.share), lanes.load(job.gradient + below)),
                  job.gradient + below);
    });
  }
  job.losses[image] = static_cast<float>(loss);
}

inline void of_batch(Context& context, const PixelLoss& job) {
  std::vector<Between> across;
  across.reserve(job.width);
  for (int64_t x = 0; x < job.width; ++x)
    across.emplace_back(x, job.width, job.columns, job.aligns_corners);
  context.parallel(job.images, [&](int64_t image) { of_image(job, image, across); });
}

}  // namespace swav::kernels::HWY_NAMESPACE::pixels
HWY_AFTER_NAMESPACE();
